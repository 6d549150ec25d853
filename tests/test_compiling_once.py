import subprocess
import sys

PROGRAM = """
import tempfile
from numba.core import event
import rsmdask
from rsmdask.methods.built_in import BUILT_IN
from tests.imaging.drawn_hands import draw_hand

with event.install_recorder("numba:compile") as recorder, tempfile.TemporaryDirectory() as folder:
    palms = rsmdask.synth(palms=12, samples=4, size=64).load()
    rsmdask.evaluate(palms, list(BUILT_IN), L=6, repeats=1)
    rsmdask.sweep(palms, m=[2, 6], L=6, repeats=1, probe_rotate=[0, 10])
    for method in ("rsm", "rsm-robust"):
        rsmdask.Gallery.create(f"{folder}/{method}", palms, method, L=6).identify(palms)
    from rsmdask.imaging.roi import cut_roi, find_roi
    hand = draw_hand(0)[0]
    cut_roi(hand, find_roi(hand))
print(*{each.data["dispatcher"].py_func.__qualname__ for _, each in recorder.buffer})
"""


def test_a_second_process_compiles_nothing_for_any_method_gallery_or_hand(pytestconfig):
    def compiled():
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True).split()

    assert compiled() == [] or compiled() == []
