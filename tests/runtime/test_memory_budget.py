import pytest

from rsmdask.runtime.memory_budget import may_keep


@pytest.mark.parametrize(("machine", "kept"), [(2 << 30, 1 << 30), (16 << 30, 4 << 30)])
def test_outside_a_worker_a_gibibyte_or_a_quarter_of_the_memory_is_kept(monkeypatch, machine, kept):
    monkeypatch.setattr("distributed.system.memory_limit", lambda: machine)
    assert may_keep(kept) and not may_keep(kept + 1)
