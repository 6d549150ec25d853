"""The words by which people name the two sides of a fixed split."""

import re

from rsmdask.errors import InputError

TRAIN, TEST = "train", "test"

_SIDES = {
    TRAIN: r"train(?:ing)?|gallery|galleries|enrol+(?:ed|ment|ments)?|references?|register(?:ed)?"
    r"|registration|训练|訓練|注册",
    TEST: r"test(?:s|ing)?|probes?|query|queries|eval(?:uation)?|测试|測試",
}
# A third part, which neither side of a split can stand for.
_VALIDATION = r"val(?:id(?:ation)?)?|dev(?:elopment)?|验证|驗證"
_FILLER = r"(?:data|sets?|images?|imgs?|files?|samples?|split|rois?|palms?|hands?|dir|集|数据)*"


def split_named(name: str) -> str | None:
    """The side that a folder's name speaks of: "train", "test", "validation" or None.

    >>> [split_named(name) for name in ("_train_data", "TestSet2", "IITD-val", "Testa")]
    ['train', 'test', 'validation', None]
    """
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    found = [
        side
        for side, spellings in (*_SIDES.items(), ("validation", _VALIDATION))
        if any(re.fullmatch(f"{_FILLER}(?:{spellings}){_FILLER}", word) for word in words)
    ]
    return found[0] if len(found) == 1 else None


def checked_split(word: str) -> str:
    """A label's side of the split, or an error."""
    if (side := split_named(word)) not in _SIDES:
        raise InputError(
            f"The split {word!r} is neither train nor test. Write train for the samples to "
            "enrol, and test for the probes."
        )
    return str(side)
