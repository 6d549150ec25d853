"""The live page of a store, or the list of a folder's runs, as HTML."""

import base64
import hashlib
import shlex
import threading
import time
from dataclasses import dataclass
from importlib import resources
from typing import Any
from urllib.parse import urlencode

from rsmdask.errors import RsmdaskError
from rsmdask.report import reading
from rsmdask.report.live.runs import RESUME, Run
from rsmdask.report.live.selectors import chosen_view, selectors_of
from rsmdask.report.live.server import Query
from rsmdask.report.live.store import Snapshot, WatchedStore
from rsmdask.report.markup import render
from rsmdask.report.notes import headline, notes
from rsmdask.report.sections import sections_of
from rsmdask.report.summary import summarise
from rsmdask.runtime import status
from rsmdask.storage import stores
from rsmdask.storage.location import Location
from rsmdask.storage.results import KINDS

_SCRIPT = resources.files("rsmdask.report").joinpath("templates/live.js").read_text("utf-8")
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_PAUSE_SECONDS, _LEAST_PAUSE_SECONDS = status.HEARTBEAT_SECONDS, 0.25
_LISTING_SHARE = 0.05  # of the time, for a folder of many runs
_MOST_KEPT_VIEWS = 8


@dataclass(frozen=True)
class Entry:
    """A store as a line of a folder's list, or as the top of its own page."""

    store: WatchedStore
    runs: list[Run]
    attrs: dict[str, Any]  # of its result, if it has one yet

    @classmethod
    def of(cls, store: WatchedStore) -> "Entry":
        runs = store.runs()  # before the result, so that a finished run has its last figures
        try:
            return cls(store, runs, stores.read_root(store.location, *KINDS).attrs)
        except RsmdaskError:
            return cls(store, runs, {})

    @property
    def state(self) -> str:
        if self.runs:
            return self.runs[0].state
        if not self.attrs:
            return "Waiting"
        return "Finished" if self.attrs.get("missing") == 0 else "Unfinished"


class Site:
    """``ends_with_run`` says that the run's own command serves it."""

    # Only our script runs. It evaluates nothing, but tools that drive a browser need eval.
    policy = (
        f"default-src 'none'; script-src 'sha256-{_SCRIPT_HASH}' 'unsafe-eval'; worker-src blob:; "
        "connect-src 'self'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; "
        "frame-ancestors 'self'"
    )

    def __init__(self, location: Location, *, ends_with_run: bool) -> None:
        self._location, self._ends_with_run = location, ends_with_run
        self._stores: dict[Location, WatchedStore] = {}
        self._views: dict[str, str] = {}  # the figures' HTML, by version
        self._listed: dict[str, Entry] = {}
        self._next_listing = 0.0
        self._lock = threading.Lock()

    def page(self, query: Query) -> str:
        return render("live.html", update=self.update(query | {"has": ""}), script=_SCRIPT)

    def update(self, query: Query) -> dict[str, Any]:
        """The figures are left out if the page ``has`` their version."""
        with self._lock:
            try:
                update = self._update(query)
            except RsmdaskError as error:
                update = self._shown("Unreadable", "problem.html", problem=str(error))
        return update | {"figures": None} if update["version"] == query.get("has") else update

    def _update(self, query: Query) -> dict[str, Any]:
        own = Entry.of(self._store(self._location))
        if own.runs or own.attrs:
            return self._store_update(own, query, None)
        listed = self._listing(query)
        kept = {"token": query["token"]} if "token" in query else {}
        if (name := query.get("run")) in listed:
            entry = Entry.of(listed[name].store)
            return self._store_update(entry, query, f"?{urlencode(kept)}")
        if not listed:
            return self._store_update(own, query, None)
        links = {name: f"?{urlencode(kept | {'run': name})}" for name in listed}
        return self._shown("Runs", "folder.html", entries=listed, links=links)

    def _listing(self, query: Query) -> dict[str, Entry]:
        started = time.monotonic()
        if started > self._next_listing and query.get("run") not in self._listed:
            found = {}
            for name in sorted(self._location.entries()):
                if _may_hold_a_run(child := self._location / name):
                    found[name] = Entry.of(self._store(child))
            self._listed = {name: each for name, each in found.items() if each.runs or each.attrs}
            self._next_listing = started + (time.monotonic() - started) / _LISTING_SHARE
        return self._listed

    def _store(self, location: Location) -> WatchedStore:
        return self._stores.setdefault(location, WatchedStore(location))

    def _store_update(self, entry: Entry, query: Query, back: str | None) -> dict[str, Any]:
        is_running = any(run.is_alive for run in entry.runs)
        snapshot = entry.store.snapshot(is_running=is_running)
        is_whole = snapshot is not None and not snapshot.summary["unfinished"]
        is_earlier = is_whole and bool(entry.runs) and entry.runs[0].progress < 1
        update = self._shown(
            entry.state,
            "run.html",
            entry=entry,
            back=back,
            is_earlier=is_earlier,
            has_ended=bool(entry.runs or entry.attrs) and not is_running and not back,
        )
        if self._ends_with_run and entry.runs:  # the command waits for the page's last request
            left = entry.runs[0].seconds_left or _PAUSE_SECONDS
            update["pause"] = min(max(left / 4, _LEAST_PAUSE_SECONDS), _PAUSE_SECONDS)
        return update | (self._figures(entry.store, snapshot, query) if snapshot else {})

    def _figures(self, store: WatchedStore, snapshot: Snapshot, query: Query) -> dict[str, str]:
        selectors = selectors_of(snapshot.result, query)
        version = ".".join([str(snapshot.version), *(each.chosen for each in selectors)])
        if version not in self._views:
            started = time.thread_time()
            part, view = chosen_view(snapshot.result, selectors)
            is_whole = part.sizes == snapshot.result.sizes
            applies = bool(reading.places(part, reading.split_axes(part)))
            summary = snapshot.summary if is_whole or not applies else summarise(part)
            self._views[version] = render(
                "figures.html",
                selectors=selectors,
                headline=headline(summary),
                notes=notes(summary),
                sections=sections_of(part, summary, **view) if applies else [],
                summary=summary,
            )
            self._views = dict(list(self._views.items())[-_MOST_KEPT_VIEWS:])
            store.charge(time.thread_time() - started)
        return {"version": version, "figures": self._views[version]}

    def _shown(
        self, state: str, template: str, *, has_ended: bool = False, **values: Any
    ) -> dict[str, Any]:
        """``if_silent`` is what the page adds once its server no longer answers."""
        location = values["entry"].store.location if "entry" in values else self._location
        values |= {"location": str(location), "resume": RESUME}
        silent = {"is_lost": self._ends_with_run and not has_ended, "has_ended": has_ended}
        command = f"rsmdask watch {shlex.quote(str(location))}"
        return {
            "title": f"{state}: {str(location).rpartition('/')[2]}",
            "status": render(template, **values),
            "if_silent": render("silent.html", **values, **silent, command=command),
            "title_if_silent": ""
            if has_ended
            else "Lost"
            if silent["is_lost"]
            else "No connection",
            "version": "none",
            "figures": "",
            "pause": _PAUSE_SECONDS,
        }


def _may_hold_a_run(child: Location) -> bool:
    try:
        return (child / status.FOLDER).exists() or (child / stores.ROOT).exists()
    except RsmdaskError:  # someone else's folder
        return False
