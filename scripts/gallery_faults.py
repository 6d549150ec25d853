"""Kill, starve and crowd a gallery's writers while a reader searches, and check what is left.

    python scripts/gallery_faults.py [--kills 50] [--seed 0]

Synthetic palms are enrolled and removed in pairs, so half a pair is half a change. A fault strikes
at a seeded step among all those by which a change writes, syncs, renames or deletes.
"""

import argparse
import errno
import itertools
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import rsmdask

BASE, PAIRS, WRITERS = 24, 12, 4
FORK = multiprocessing.get_context("fork")  # a fresh process would spend a second on imports
CHANGING_EVENTS = ("os.mkdir", "os.rename", "os.remove", "os.rmdir")
REFUSED = 3


class Trial:
    """A gallery, and the pairs that it ought to hold."""

    def __init__(self, folder):
        dataset = rsmdask.synth(folder / "data.zarr", palms=BASE + 2 * PAIRS, samples=4, size=48)
        self.images = dataset.image.values[:, 0].reshape(-1, 4, 48, 48)
        base = rsmdask.from_arrays(self.images[:BASE].reshape(-1, 48, 48), np.arange(4 * BASE) // 4)
        self.gallery = rsmdask.Gallery.create(folder / "gallery", base)
        self.pairs = set()
        self.check()

    def change(self, pair, gallery=None):
        """Enrol the pair, or remove it if it is there."""
        gallery = self.gallery if gallery is None else gallery
        palms = BASE + 2 * pair + np.arange(2)
        if pair in self.pairs:
            gallery.remove(palms)
        else:
            images = self.images[palms].reshape(-1, 48, 48)
            gallery.enroll(images, palms.repeat(4), check_duplicates=False)

    def search(self):
        """The pairs that one search finds. It must find each whole, and every other palm."""
        found = self.gallery.identify(self.images[:, 0], top=1, fpir=1e-6)
        there = found.candidate.values[:, 0] == np.arange(len(self.images))
        assert there[:BASE].all() and (found.accepted.values[there]).all(), "a palm is lost"
        assert (there[BASE::2] == there[BASE + 1 :: 2]).all(), "half of a pair is there"
        assert found.attrs["samples"] == 4 * there.sum(), "samples are missing or doubled"
        return set(np.flatnonzero(there[BASE::2]).tolist())

    def check(self, *, tidy=True):
        assert self.search() == self.pairs, "an acknowledged change is lost"
        segments = self.gallery.describe(check=True)["segments"]
        # The model, the manifest and the lock are the other three.
        assert not tidy or len(list(self.gallery.path.iterdir())) == segments + 3, "files are left"


def start(function, *args):
    process = FORK.Process(target=function, args=args)
    process.start()
    return process


def status(process):
    process.join()
    return process.exitcode


def on_each_step(action):
    """Call ``action(event)`` from now on before each step that changes the disk."""

    def audit(event, args):
        if event in CHANGING_EVENTS or (event == "open" and args[1] == "x"):
            action(event)

    def fsync(file, real=os.fsync):
        action("os.fsync")
        real(file)

    sys.addaudithook(audit)
    os.fsync = fsync


def steps_of(trial, pair):
    """The steps that the change takes, from a rehearsal on a copy."""

    def rehearse(copy, sender):
        events = []
        on_each_step(events.append)
        trial.change(pair, rsmdask.Gallery.open(copy))
        sender.send(events)

    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(trial.gallery.path, Path(folder, "copy"))
        receiver, sender = FORK.Pipe(duplex=False)
        assert status(start(rehearse, copy, sender)) == 0
        return receiver.recv()


def die_at(trial, pair, step):
    steps = itertools.count()
    on_each_step(lambda _: next(steps) == step and os.kill(os.getpid(), signal.SIGKILL))
    trial.change(pair)


def fill_disk_at(trial, pair, step):
    steps = itertools.count()

    def refuse(event):
        if next(steps) >= step and event in ("open", "os.mkdir"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    on_each_step(refuse)
    sys.stderr = sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115 (until the process ends)
    try:
        trial.change(pair)
    except rsmdask.RsmdaskError as error:
        assert "No space left" in str(error)
        sys.exit(REFUSED)


def kill_writers(trial, random, count):
    moments = Counter()
    for turn in range(count):
        removing = len(trial.pairs) == PAIRS or (turn % 3 == 2 and trial.pairs)
        pair = int(
            random.choice(sorted(trial.pairs if removing else {*range(PAIRS)} - trial.pairs))
        )
        events = steps_of(trial, pair)
        step, published = random.integers(len(events)), events.index("os.rename")
        assert status(start(die_at, trial, pair, step)) == -signal.SIGKILL
        merging = events.count("os.rename") > 1 and step > published
        moments["merge" if merging else "remove" if removing else "enrol"] += 1
        if step > published:
            trial.pairs ^= {pair}
        trial.check(tidy=False)
        trial.gallery.remove([])  # any writer clears up
        if step <= published:
            trial.change(pair)
            trial.pairs ^= {pair}
        trial.check()
    print(f"{count} kills: {dict(moments)}")


def fill_disk(trial, random, count):
    refused = 0
    for pair in random.integers(PAIRS, size=count).tolist():
        step = random.integers(len(steps_of(trial, pair)))
        outcome = status(start(fill_disk_at, trial, pair, step))
        assert outcome in (0, REFUSED)
        refused += outcome == REFUSED
        if outcome == 0:
            trial.pairs ^= {pair}
        trial.check()
    print(f"{count} full disks: {refused} changes refused, and the others whole")


def write_at_once(trial, turns=3):
    def write(first):
        for pair in list(range(first, PAIRS, WRITERS)) * turns:
            trial.change(pair)
            trial.pairs ^= {pair}

    assert not any(map(status, [start(write, first) for first in range(WRITERS)]))
    trial.pairs ^= set(range(PAIRS)) if turns % 2 else set()
    trial.check()
    print(f"{WRITERS} writers at once: {PAIRS * turns} changes, none lost")


def keep_searching(trial, stop):
    os.nice(5)
    searches = 0
    while not stop.is_set():
        trial.search()
        searches += 1
    print(f"{searches} searches meanwhile, none of a mixture")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    sys.stdout.reconfigure(line_buffering=True)  # or each fork would print the buffer again
    with tempfile.TemporaryDirectory() as folder:
        trial, stop = Trial(Path(folder)), FORK.Event()
        reader = start(keep_searching, trial, stop)
        try:
            kill_writers(trial, random, options.kills)
            fill_disk(trial, random, max(4, options.kills // 2))
            write_at_once(trial)
        finally:
            stop.set()
        assert status(reader) == 0, "the reader failed"


if __name__ == "__main__":
    main()
