"""Time rsmdask's features beside a peer or a baseline, and print a Markdown table for each.

    python scripts/benchmark.py                          every feature but the long ones
    python scripts/benchmark.py rsm --data NIR.zarr      one feature, on your own data set
    python scripts/benchmark.py --list

Progress goes to stderr. A row that fails is reported there, and the others still run.
"""

import argparse
import pkgutil
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import psutil


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("features", nargs="*", metavar="FEATURE", help="by default, all but the long ones")
    add("--list", action="store_true", help="name the features and inputs")
    add("--input", nargs="+", default=[], help="generated inputs, in place of each feature's own")
    add("--data", nargs="+", default=[], type=Path, metavar="DATA.zarr", help="stored inputs")
    add("--only", default="", metavar="TEXT", help="the rows that have this text")
    add("--cores", type=int, help="for both sides; by default, all")
    add("--clock", choices=["wall", "cpu"], default="wall", help="cpu suits a busy machine")
    add("--keep", type=Path, metavar="FOLDER", help="keeps the generated inputs for another run")
    return parser.parse_args()


def main() -> None:
    arguments, process = parse_arguments(), psutil.Process()
    if arguments.cores:  # before the libraries count them
        process.cpu_affinity(process.cpu_affinity()[: arguments.cores])

    import benchmarks
    from benchmarks.inputs import GENERATED, Input
    from benchmarks.timing import Timer, cpu_time

    found = pkgutil.iter_modules(benchmarks.__path__, "benchmarks.")
    modules = [import_module(each.name) for each in found]
    features = {each.name: each for module in modules for each in getattr(module, "FEATURES", ())}
    if unknown := {*arguments.features} - {*features} | {*arguments.input} - {*GENERATED}:
        sys.exit(f"There is no {min(unknown)}. See --list.")
    if arguments.list:
        for feature in features.values():
            print(f"{feature.name}{' (long)' * feature.is_long}: {feature.rows.__doc__}")
        print("Inputs:", *(f"\n  {name}: {spec}" for name, spec in GENERATED.items()))
        return

    timer = Timer(cpu_time if arguments.clock == "cpu" else time.perf_counter, arguments.only)
    with tempfile.TemporaryDirectory() as temporary:
        keep = arguments.keep or Path(temporary)
        for name in arguments.features or [n for n, each in features.items() if not each.is_long]:
            sources = [*arguments.input, *arguments.data] or features[name].inputs
            table = timer.table(features[name], (Input(source, keep) for source in sources))
            print(f"## {name}\n\n{table}\n", flush=True)
    if timer.failures:
        sys.exit(f"These failed: {'; '.join(timer.failures)}.")


if __name__ == "__main__":
    main()
