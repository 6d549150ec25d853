"""The layouts of public data sets: how their collectors name the files."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from rsmdask.data.catalog import SPECTRAL_BANDS

Fields = dict[str, str]


@dataclass(frozen=True)
class Layout:
    """``expression`` matches the end of a path without its extension, in any case.

    Its named groups are the fields of a user's pattern: palm, or person and hand, and any of band,
    session and shot. ``translate`` gives those that must be rewritten or derived. Where a download
    holds both whole hands and ROIs, the group ``cut`` matches in the ROIs' paths.
    """

    name: str
    expression: str
    translate: Callable[[Fields], Fields] = lambda fields: {}

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(rf"/(?:{self.expression})\.\w+$", re.IGNORECASE)


_POLYU_BANDS = {band.upper(): band for band in SPECTRAL_BANDS}
_POLYU_BANDS |= dict(zip("RGBI", SPECTRAL_BANDS, strict=True))


def _owner(palm: str) -> Fields:
    """Palms 1 and 2, 3 and 4, ... mirror each other: they are one person's."""
    return {"person": f"{(int(palm) + 1) // 2:04d}"}


def _polyu_multispectral(fields: Fields) -> Fields:
    return {"band": _POLYU_BANDS[fields["band"].upper()]} | _owner(fields["palm"])


def _tongji(fields: Fields) -> Fields:
    palm = f"{(int(fields['shot']) - 1) // 10 + 1:04d}"
    return {"palm": palm} | _owner(palm)


def _casia_multispectral(fields: Fields) -> Fields:
    return {"band": fields["band"].upper(), "session": str((int(fields["shot"]) + 2) // 3)}


def _second_session_is(mark: str) -> Callable[[Fields], Fields]:
    return lambda fields: {"session": "2" if fields["session"].upper() == mark else "1"}


LAYOUTS = (
    Layout(
        "PolyU Multispectral",
        r"(?:Multispectral_)?(?P<band>Red|Green|Blue|NIR|(?<=_)[RGBI])"
        r"/(?P<palm>\d+)/(?P<session>[12])_(?P<shot>\d+)(?P<cut>_s)?",
        _polyu_multispectral,
    ),
    Layout(
        "PolyU II",
        r"PolyU_(?P<palm>\d+)_(?P<session>[FS])_(?P<shot>\d+)",
        _second_session_is("S"),
    ),
    Layout("PolyU II", r"P_(?P<session>[FS])_(?P<palm>\d+)_(?P<shot>\d+)", _second_session_is("S")),
    Layout("PolyU II", r"PolyU_(?P<palm>\d+)_(?P<shot>\d+)"),
    Layout(
        "PolyU 2D+3D",
        r"Sub2D_(?P<session>II?)_(?P<palm>\d+)_(?P<shot>\d+)",
        _second_session_is("II"),
    ),
    Layout(
        "CASIA Multispectral",
        r"(?P<person>\d+)_(?P<hand>[lr])_(?P<band>460|630|700|850|940|WHT)_(?P<shot>\d+)",
        _casia_multispectral,
    ),
    Layout("CASIA Palmprint", r"(?P<person>\d+)_[mf]_(?P<hand>[lr])_(?P<shot>\d+)"),
    Layout("COEP", r"IMG_(?P<palm>\d{3}) ?\((?P<shot>\d)\)"),
    Layout("COEP", r"(?P<palm>\d{3})_IMG_* ?\((?P<shot>\d)\)"),
    Layout(
        "IITD",
        r"(?P<cut>Segmented/)?(?P<hand>Left|Right)(?(cut)|[ _]+Hand)/(?P<person>\d+)_(?P<shot>\d+)",
    ),
    Layout("Tongji", r"session(?P<session>[12])/(?P<shot>(?!0{5})\d{5})", _tongji),
    Layout(
        "VERA",
        r"(?P<cut>roi/)?(?P<person>\d+)-[MF]/(?:\d+/)?(?P=person)_(?P<hand>[LR])"
        r"_(?P<session>\d+)_(?P<shot>\d+)",
    ),
)
