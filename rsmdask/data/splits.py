"""The words by which people name the two sides of a fixed split."""

import re

TRAIN, TEST, VALIDATION = "train", "test", "validation"

_SIDES = {
    TRAIN: r"train(?:ing)?|gallery|galleries|enrol+(?:ed|ment|ments)?|references?|register(?:ed)?"
    r"|registration|trn|learn(?:ing)?|latih|entrenamiento|treino|训练|訓練|注册",
    TEST: r"test(?:s|ing)?|probes?|query|queries|eval(?:uation)?|tst|holdout|uji|prueba|teste"
    r"|测试|測試",
    VALIDATION: r"val(?:id(?:ation)?)?|验证|驗證",
}
_FILLER = r"(?:data|sets?|images?|imgs?|files?|samples?|split|rois?|palms?|hands?|dir|集|数据)*"
_WORDS = {side: re.compile(f"{_FILLER}(?:{words}){_FILLER}") for side, words in _SIDES.items()}


def split_named(name: str, *, alone: bool = False) -> str | None:
    """The side that a name speaks of, or None. With ``alone`` it may speak of nothing else.

    >>> [split_named(name) for name in ("_train_data", "TestSet2", "IITD-val", "Testa")]
    ['train', 'test', 'validation', None]
    """
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    words = ["".join(words)] if alone else words
    found = [side for side, regex in _WORDS.items() if any(map(regex.fullmatch, words))]
    return found[0] if len(found) == 1 else None


def unknown_split(word: str) -> str:
    return (
        f"The split {word!r} is neither train nor test. Write train for the samples to enrol, and "
        "test for the probes."
    )
