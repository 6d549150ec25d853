import subprocess
import sys

FIRST_USES = """
from concurrent.futures import ThreadPoolExecutor
from rsmdask.imaging import scikit

names = ["opening", "median", "peak_local_max", "warp", "label"] * 2
with ThreadPoolExecutor(len(names)) as pool:
    assert [f.__name__ for f in pool.map(lambda name: getattr(scikit, name), names)] == names
"""


def test_threads_may_all_be_the_first_to_use_scikit_image():
    subprocess.run([sys.executable, "-c", FIRST_USES], check=True)
