"""Run every command and method twice, and print what each run compiled.

    python scripts/check_compiling.py [--only TEXT] [--runs 2]

It fails if a later run compiles anything, in the command or in a worker. For what a first run
costs, set NUMBA_CACHE_DIR to an empty folder. Code that methods share counts for the first of them.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from rsmdask.methods.registry import BUILT_IN

# Every process notes each function that Numba compiles, with the seconds of the outermost ones.
SITECUSTOMIZE = """
import os, time
from numba.core import event

class Notes(event.Listener):
    started = []

    def on_start(self, compiling):
        self.started.append(time.thread_time())

    def on_end(self, compiling):
        seconds = time.thread_time() - self.started.pop()
        name = compiling.data["dispatcher"].py_func.__qualname__
        with open(os.environ["COMPILE_LOG"], "a") as log:
            print(0 if self.started else seconds, name, compiling.data["args"], file=log)

event.register("numba:compile", Notes())
"""
SUBSPACE_METHODS = [name for name in BUILT_IN if name.startswith("rsm")]
STUDY = "-L 6 --repeats 2 --workers 2 --method"
COMMANDS = [
    "synth data --palms 24 --samples 6",
    "synth bands --palms 12 --samples 6 --bands Red,NIR --workers 2",
    "ingest ../hands whole --keep-whole",
    "ingest ../hands cut --roi --preview cut.png",
    "info data",
    *(f"evaluate data evaluation-{name} {STUDY} {name}" for name in BUILT_IN),
    *(f"sweep data sweep-{name} -N 4,8 -m 2,6 {STUDY} {name}" for name in SUBSPACE_METHODS),
    f"evaluate bands tuned --train 4 --tune --fuse --equalize --keep-scores {STUDY} rsm",
    "report tuned report.html --export exports --images bands",
    *(
        f"gallery {operation}".replace("GALLERY", name)
        for name in ("rsm", "rsm-robust")
        for operation in (
            "create GALLERY data -L 20 --method GALLERY",
            "enroll GALLERY ../probe.png --palm new",
            "identify GALLERY ../probe.png",
            "identify GALLERY data --workers 2",
            "verify GALLERY new ../probe.png",
            "refit GALLERY data",
            "remove GALLERY new",
        )
    ),
    "demo",
]


def draw_inputs(folder: Path) -> None:
    drawing = runpy.run_path(Path(__file__).parents[1] / "tests/imaging/drawn_hands.py")
    for palm in range(2):
        (folder / "hands" / str(palm)).mkdir(parents=True)
        for sample in range(2):
            image, *_ = drawing["draw_hand"](seed=2 * palm + sample)
            Image.fromarray(image).save(folder / "hands" / str(palm) / f"{sample}.png")
    noise = np.random.default_rng(0).integers(256, size=(128, 128), dtype=np.uint8)
    Image.fromarray(noise).save(folder / "probe.png")


def compiled_by(command: str, folder: Path) -> list[tuple[float, str]]:
    (log := folder / "compiled.log").write_text("")
    path = os.pathsep.join([str(folder.parent), *sys.path[1:]])
    env = os.environ | {"PYTHONPATH": path, "COMPILE_LOG": str(log)}
    arguments = [sys.executable, "-m", "rsmdask", *command.split()]
    done = subprocess.run(arguments, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode > 1:  # `verify` gives 1 for no match
        sys.exit(f"{command} failed:\n{done.stderr}")
    lines = (line.split(maxsplit=1) for line in log.read_text().splitlines())
    return [(float(seconds), name) for seconds, name in lines]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="the commands with this text")
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    commands = [each for each in COMMANDS if each.startswith("synth") or arguments.only in each]
    late = 0
    with tempfile.TemporaryDirectory() as temporary:
        Path(temporary, "sitecustomize.py").write_text(SITECUSTOMIZE)
        draw_inputs(Path(temporary))
        for run in range(arguments.runs):
            (folder := Path(temporary, f"run-{run}")).mkdir()
            print(f"Run {run + 1}: processor seconds of compiling, summed over the workers")
            for command in commands:
                found = compiled_by(command, folder)
                print(f"{sum(seconds for seconds, _ in found):6.1f}  {command}", flush=True)
                for _, name in found if run else ():
                    print(f"        compiled {name}")
                    late += 1
    sys.exit(f"Later runs compiled {late} functions." if late else 0)


if __name__ == "__main__":
    main()
