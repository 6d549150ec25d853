import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsmdask import InputError
from rsmdask.evaluation.study.protocols import SampleLabels, split
from rsmdask.methods.contract import Draw

PALMS = np.repeat(np.arange(8), 6)
SESSIONS = np.tile([1, 1, 1, 2, 2, 2], 8)
LABELS = SampleLabels.of(PALMS, SESSIONS, PALMS // 2)


def split_of(protocol, labels=LABELS, train=2, repeat=0):
    return split(
        labels, np.arange(len(labels.palms)), protocol, train, Draw(0, repeat), drop_short=False
    )


def test_first_and_session_take_the_stated_samples():
    assert (
        split_of("first").gallery[:4].tolist()
        == split_of("session").gallery[:4].tolist()
        == [0, 1, 6, 7]
    )
    assert split_of("first").probes[:5].tolist() == [2, 3, 4, 5, 8]
    assert split_of("session").probes[:4].tolist() == [3, 4, 5, 9]


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.sampled_from(["first", "session", "random", "unseen"]), st.integers(1, 3), st.integers(0, 99)
)
def test_no_probe_is_learned_from_and_each_palm_has_train_samples(protocol, train, repeat):
    order = np.random.default_rng(repeat).permutation(48)
    labels = SampleLabels.of(PALMS[order], SESSIONS[order], PALMS[order] // 2)
    chosen = split_of(protocol, labels, train, repeat)
    assert not set(chosen.probes) & {*chosen.gallery, *chosen.training}
    enrolled, counts = np.unique(labels.palms[chosen.gallery], return_counts=True)
    assert set(counts) == {train} and set(labels.palms[chosen.probes]) == set(enrolled)
    seen = set(labels.persons[chosen.training]) & set(labels.persons[chosen.gallery])
    assert len(seen) == (0 if protocol == "unseen" else 4)


@pytest.mark.parametrize("protocol", ["random", "unseen"])
def test_drawn_protocols_differ_by_repeat_alone(protocol):
    galleries = [split_of(protocol, repeat=repeat).gallery.tobytes() for repeat in (0, 0, 1, 2, 3)]
    assert galleries[0] == galleries[1] and len(set(galleries)) > 1


def test_session_needs_two_sessions_and_enough_in_the_first():
    with pytest.raises(InputError, match="needs two capture sessions"):
        split_of("session", SampleLabels.of(PALMS, np.ones(48), PALMS))
    with pytest.raises(InputError, match="3 samples in the first capture session"):
        split_of("session", train=4)
