"""Time rsmdask's features beside a peer or a floor, and print a Markdown table.

    python scripts/benchmark.py                                   every feature, on generated inputs
    python scripts/benchmark.py rsm grid --data NIR.zarr --cores 1    some features, on your own
    python scripts/benchmark.py --list

Each module of `races` lists its features in FEATURES.
"""

import argparse
import os
import pkgutil
import tempfile
import time
from importlib import import_module
from pathlib import Path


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
    arguments = parse_arguments()
    if arguments.cores:  # before the libraries count them
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])

    import races
    from races.harness import HEADER, cpu_time, run
    from races.inputs import GENERATED, Input

    modules = (import_module(f"races.{each.name}") for each in pkgutil.iter_modules(races.__path__))
    features = {each.name: each for module in modules for each in getattr(module, "FEATURES", ())}
    if unknown := {*arguments.features} - {*features} | {*arguments.input} - {*GENERATED}:
        raise SystemExit(f"There is no {min(unknown)}. See --list.")
    if arguments.list:
        for feature in features.values():
            print(f"{feature.name}{' (long)' * feature.is_long}: {feature.races.__doc__}")
        print("Inputs:", *(f"\n  {name}: {recipe}" for name, recipe in GENERATED.items()))
        return

    clock = cpu_time if arguments.clock == "cpu" else time.perf_counter
    print(HEADER)
    with tempfile.TemporaryDirectory() as temporary:
        keep = arguments.keep or Path(temporary)
        for name in arguments.features or [n for n, each in features.items() if not each.is_long]:
            feature = features[name]
            generated = arguments.input or ([] if arguments.data else feature.inputs)
            inputs = [Input.generated(each, keep) for each in generated]
            inputs += [Input.stored(store, keep) for store in arguments.data]
            while inputs:  # so that each one's arrays are freed in turn
                for row in run(feature, inputs.pop(0), clock, arguments.only):
                    print(row, flush=True)


if __name__ == "__main__":
    main()
