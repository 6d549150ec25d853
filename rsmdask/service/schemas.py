"""The service's JSON, as OpenAPI describes it."""

import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr

Id = StrictInt | StrictStr
Quality = Annotated[float | None, Field(description="From 0 to 1, or null if there is no ROI.")]
Failure = Annotated[str, Field(description="Why it is refused, if not for a low score, or empty.")]
BestImage = Annotated[int, Field(description="Which image settled the decision, counted from 0.")]


class Problem(BaseModel):
    error: str


class Health(BaseModel):
    palms: int
    samples: int


class Candidate(BaseModel):
    palm: Id
    score: float
    votes: int


class Verdict(BaseModel):
    probe: str = Field(description="The file's name.")
    accepted: bool
    threshold: float
    quality: Quality
    failure: Failure


class IdentifiedImage(Verdict):
    palm: Id | None = Field(description="The accepted palm, or null if the probe is unknown.")
    candidates: list[Candidate]


class Identification(IdentifiedImage):
    person: str = Field(description="The `person` in the accepted palm's metadata, or empty.")
    image: BestImage
    images: list[IdentifiedImage]


class VerifiedImage(Verdict):
    score: float | None


class Verification(VerifiedImage):
    image: BestImage
    images: list[VerifiedImage]


class Roi(BaseModel):
    probe: str = Field(description="The file's name.")
    roi: str | None = Field(description="A data URL of the ROI as a PNG, or null if there is none.")
    quality: Quality
    failure: Failure


class CutImages(BaseModel):
    images: list[Roi]


class LeftOut(BaseModel):
    image: str
    reason: str


class PossibleDuplicate(BaseModel):
    palm: Id
    other: Id
    score: float


class Enrolled(BaseModel):
    samples: int = Field(description="How many were added.")
    palms: int = Field(description="1 if the palm is new.")
    repeated: int = Field(description="How many were there already.")
    failures: list[LeftOut]
    doubtful: list[LeftOut] = Field(description="Those that only `force` enrolled.")
    duplicates: list[PossibleDuplicate]


class Removed(BaseModel):
    samples: int


class PalmIds(BaseModel):
    palms: list[Id]
    total: int
    next: Id | None = Field(description="Give it as `after` for the next page. Null on the last.")


class PalmSample(BaseModel):
    id: str
    quality: float | None
    date: datetime.date | None


class Palm(BaseModel):
    id: Id
    metadata: dict[str, Any]
    samples: list[PalmSample]


class PalmChange(BaseModel):
    """Give one of the two."""

    model_config = ConfigDict(extra="forbid")

    id: Id | None = Field(None, description="The palm's new id.")
    metadata: dict[str, Any] | None = Field(None, description="Keys to set. Null deletes a key.")
