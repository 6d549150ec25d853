"""Kill, starve and crowd a gallery's writers while a reader searches, and check what is left.

    python -m tests.gallery.faults [--kills 50] [--seed 0]

The tests run it with a few kills. A fault strikes at a seeded step among all those by which a
change writes, syncs, renames or deletes. The library's writers enrol and remove synthetic palms in
pairs, so half a pair is half a change. The service changes single palms.
"""

import argparse
import errno
import itertools
import logging
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np

import rsmdask
from rsmdask.service import serve
from tests.gallery.conftest import SIZE, png, textured_palms

# The model is fitted on the first TRAINED palms, so removing one of those fits it again.
FIXED, SINGLES, PAIRED = range(8), [*range(8, 12), *range(52, 56)], range(12, 52)
TRAINED, SAMPLES, WRITERS = 36, 3, 4
KINDS = ("enrol", "remove", "enrol", "rename", "remove a sample", "remove")
FORK = multiprocessing.get_context("fork")  # a fresh process would spend a second on imports
# Not os.mkdir: threads race to make a folder, so its count differs from the rehearsal's.
CHANGING_EVENTS = ("os.rename", "os.remove", "os.rmdir")
REFUSED, TOKEN = 3, "token"
IMAGES = textured_palms()


def number(palm):
    return int(palm.rstrip("'"))


class Change(NamedTuple):
    kind: str
    palms: list[str]

    def make(self, gallery):
        if self.kind == "enrol":
            images = IMAGES[list(map(number, self.palms)), :SAMPLES].reshape(-1, SIZE, SIZE)
            palms = np.repeat(self.palms, SAMPLES)
            gallery.enroll(images, palms, metadata={"new": True}, check_duplicates=False)
        elif self.kind == "remove":
            gallery.remove(self.palms)
        elif self.kind == "rename":
            gallery.rename(self.palms[0], f"{self.palms[0]}'")
        else:
            gallery.remove_sample(self.palms[0], self.first_sample(gallery))

    def send(self, client, gallery):
        (palm,) = self.palms
        if self.kind == "enrol":
            files = [("image", png(image)) for image in IMAGES[number(palm), :SAMPLES]]
            return client.post(f"/palms/{palm}", files=files, data={"metadata": '{"new": true}'})
        if self.kind == "remove":
            return client.delete(f"/palms/{palm}")
        if self.kind == "rename":
            return client.patch(f"/palms/{palm}", json={"id": f"{palm}'"})
        return client.delete(f"/samples/{self.first_sample(gallery)}", params={"palm": palm})

    def first_sample(self, gallery):
        return gallery.list_palms(self.palms[0])[0].samples[0].id

    def after(self, state):
        """A state has each palm's number of samples, and its metadata."""
        first, others = self.palms[0], {k: v for k, v in state.items() if k not in self.palms}
        if self.kind == "enrol":
            return state | dict.fromkeys(self.palms, (SAMPLES, {"new": True}))
        if self.kind == "remove":
            return others
        if self.kind == "rename":
            return others | {f"{first}'": state[first]}
        return others | {first: (state[first][0] - 1, state[first][1])}


class Trial:
    """A gallery, and the state that it ought to be in."""

    def __init__(self, folder, random):
        names = [str(palm) for palm in range(TRAINED)]
        images = IMAGES[:TRAINED, :SAMPLES].reshape(-1, SIZE, SIZE)
        dataset = rsmdask.from_arrays(images, np.repeat(names, SAMPLES))
        self.gallery, self.random = rsmdask.Gallery.create(folder / "gallery", dataset), random
        self.state = dict.fromkeys(names, (SAMPLES, {}))
        self.check()

    def choose(self, turn, *, single=False):
        """A change of the turn's kind, or of the next kind that some palm allows."""
        ids = {number(palm): palm for palm in self.state}
        groups = [[p] for p in SINGLES] if single else [[p, p + 1] for p in PAIRED[::2]]
        there = [[ids[palm] for palm in group] for group in groups if group[0] in ids]
        choices = {
            "enrol": [list(map(str, group)) for group in groups if group[0] not in ids],
            "remove": there,
            "rename": [group[:1] for group in there],
            "remove a sample": [group[:1] for group in there if self.state[group[0]][0] > 1],
        }
        kind = next(kind for kind in (KINDS * 2)[turn % len(KINDS) :] if choices[kind])
        return Change(kind, choices[kind][self.random.integers(len(choices[kind]))])

    def search(self):
        """The palms that one search finds. It must find each pair whole."""
        # A palm's last sample passes even where a model of few palms has a high threshold.
        found = self.gallery.search(IMAGES[:, SAMPLES - 1], top=1, fpir=1e-6)
        palms = found.variables["candidate"][:, 0]
        there = np.array(list(map(number, palms))) == np.arange(len(IMAGES))
        there &= found.variables["accepted"]
        assert there[FIXED].all(), "a palm is lost"
        assert (there[PAIRED[::2]] == there[PAIRED[1::2]]).all(), "half of a pair is there"
        assert found.attrs["palms"] == there.sum(), "the palms are miscounted"
        return set(palms[there].tolist())

    def check(self, *, tidy=True):
        listed = {p.id: (len(p.samples), p.metadata) for p in self.gallery.list_palms()}
        assert listed == self.state, "an acknowledged change is lost, or half of one shows"
        assert self.search() == self.state.keys()
        segments = self.gallery.describe(check=True)["segments"]
        # The model, its training part, the manifest and the lock are the other four.
        assert not tidy or len(list(self.gallery.path.iterdir())) == segments + 4, "files are left"

    def recover(self, change, is_published):
        """After a kill, the change shows whole or not at all, and can be made again."""
        before, self.state = self.state, change.after(self.state) if is_published else self.state
        self.check(tidy=False)
        self.gallery.remove([])  # any writer clears up
        if not is_published:
            change.make(self.gallery)
        self.state = change.after(before)
        self.check()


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


def steps_of(trial, change):
    """The steps that the change takes and whether it refits, from a rehearsal on a copy."""

    def rehearse(copy, sender):
        events, (model,) = [], copy.glob("model-*")
        on_each_step(events.append)
        change.make(rsmdask.Gallery.open(copy))
        sender.send((events, not model.exists()))

    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(trial.gallery.path, Path(folder, "copy"))
        receiver, sender = FORK.Pipe(duplex=False)
        assert status(start(rehearse, copy, sender)) == 0
        return receiver.recv()


def die_at(step):
    steps = itertools.count()
    on_each_step(lambda _: next(steps) == step and os.kill(os.getpid(), signal.SIGKILL))


def kill_writers(trial, count):
    def write(change, step):
        die_at(step)
        change.make(trial.gallery)

    moments = Counter()
    for change in map(trial.choose, range(count)):
        events, refits = steps_of(trial, change)
        step, published = trial.random.integers(len(events)), events.index("os.rename")
        assert status(start(write, change, step)) == -signal.SIGKILL
        merging = events.count("os.rename") > 1 and step > published
        moments["merge" if merging else change.kind + " and refit" * refits] += 1
        trial.recover(change, step > published)
    print(f"{count} kills: {dict(moments)}")


def kill_services(trial, count):
    """In turn at a step of the change, and as soon as it is acknowledged."""

    def run(sender, step):
        def ready(url):
            die_at(step)
            sender.send(url)

        serve(trial.gallery, TOKEN, port=0, on_ready=ready)

    for turn in range(count):
        change, (receiver, sender) = trial.choose(turn // 2, single=True), FORK.Pipe(duplex=False)
        events, _ = steps_of(trial, change)
        step = trial.random.integers(len(events)) if turn % 2 else None
        service, headers = start(run, sender, step), {"Authorization": f"Bearer {TOKEN}"}
        sender.close()
        try:
            with httpx.Client(
                base_url=receiver.recv(), headers=headers, trust_env=False, timeout=300
            ) as client:
                change.send(client, trial.gallery).raise_for_status()
            assert step is None, "it was acknowledged before its last step"
        except httpx.TransportError:
            assert step is not None
        finally:
            service.kill()
        assert status(service) == -signal.SIGKILL
        trial.recover(change, step is None or step > events.index("os.rename"))
    print(f"{count} kills of the service: {count // 2} within a change, the others just after one")


def fill_disk(trial, count):
    def write(change, step):
        steps = itertools.count()

        def refuse(event):
            if next(steps) >= step and event == "open":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        on_each_step(refuse)
        logging.disable()
        try:
            change.make(trial.gallery)
        except rsmdask.RsmdaskError as error:
            assert "No space left" in str(error)
            sys.exit(REFUSED)

    refused = 0
    for change in map(trial.choose, range(count)):
        step = trial.random.integers(len(steps_of(trial, change)[0]))
        outcome = status(start(write, change, step))
        assert outcome in (0, REFUSED)
        refused += outcome == REFUSED
        if outcome == 0:
            trial.state = change.after(trial.state)
        trial.check()
    print(f"{count} full disks: {refused} changes refused, and the others whole")


def write_at_once(trial, turns):
    def write(changes):
        for change in changes:
            change.make(trial.gallery)

    work = [[] for _ in range(WRITERS)]
    for turn in range(WRITERS * turns):
        change = trial.choose(turn)
        work[number(change.palms[0]) // 2 % WRITERS].append(change)  # a pair's stay in order
        trial.state = change.after(trial.state)
    assert not any(map(status, [start(write, changes) for changes in work]))
    trial.check()
    print(f"{sum(map(bool, work))} writers at once: {WRITERS * turns} changes, none lost")


def keep_searching(trial, stop):
    os.nice(5)
    searches = 0
    while not stop.wait(0.05):
        trial.search()
        searches += 1
    print(f"{searches} searches meanwhile, none of a mixture")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    kills, random = options.kills, np.random.default_rng(options.seed)
    sys.stdout.reconfigure(line_buffering=True)  # or each fork would print the buffer again
    with tempfile.TemporaryDirectory() as folder:
        trial, stop = Trial(Path(folder), random), FORK.Event()
        reader = start(keep_searching, trial, stop)
        try:
            kill_writers(trial, kills)
            kill_services(trial, max(2, kills * 2 // 5))
            fill_disk(trial, max(2, kills // 2))
            write_at_once(trial, max(2, kills // 5))
        finally:
            stop.set()
            reader.join()  # before its gallery is deleted
        assert status(reader) == 0, "the reader failed"


if __name__ == "__main__":
    main()
