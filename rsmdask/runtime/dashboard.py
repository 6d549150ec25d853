"""Our page beside Dask's panes. The scheduler serves it, with what each client last told it."""

import json
from functools import cache
from importlib import resources
from typing import Any

from distributed import Client, Scheduler, SchedulerPlugin
from tornado.web import Application, RequestHandler

from rsmdask.runtime.progress import Progress

PATH = "/rsmdask"

_METADATA = "rsmdask"
_POLICY = "default-src 'unsafe-inline'; connect-src 'self'; img-src data:"


def publish(client: Client, progress: Progress) -> None:
    """Send a job's progress to the scheduler, for the page to show."""
    stages = [
        {
            "name": stage.name,
            "fraction": stage.fraction,
            "status": stage.status,
            "tasksPerMinute": 60 * stage.tasks_done / max(stage.seconds, 1e-3),
        }
        for stage in progress.stages.values()
    ]
    state = {"title": progress.title, "stages": stages, "picture": progress.picture()}
    client.set_metadata([_METADATA, client.id], json.dumps(state))


def add_panes_on_request(scheduler: Scheduler) -> None:
    """Load Dask's own panes, which is slow, only when a browser first asks for one."""

    @cache
    def add_panes() -> None:
        from distributed.dashboard.scheduler import connect

        connect(scheduler.http_application, scheduler.http_server, scheduler)

    class Trigger(Application):
        def find_handler(self, *request: Any, **options: Any) -> Any:
            add_panes()  # as the next application, which Dask then asks

    scheduler.http_application.add_application(Trigger())


class Page(SchedulerPlugin):
    """Adds the page to a running scheduler, whoever started it, and counts failures."""

    name = "rsmdask-page"
    idempotent = True

    def __init__(self) -> None:
        self.lost_workers = self.interrupted_tasks = self.failed_tasks = 0

    async def start(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        routes = [(PATH, _Html), (f"{PATH}/state", _State, {"page": self})]
        scheduler.http_application.add_handlers(".*", routes)

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == "all" and isinstance(msg, dict) and msg.get("action") == "remove-worker":
            self.lost_workers += not msg["expected"]
            self.interrupted_tasks += len(msg["processing-tasks"])

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        scheduler.get_metadata([_METADATA], {}).pop(client, None)

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        self.failed_tasks += (start, finish) == ("processing", "erred")

    def state(self) -> dict[str, Any]:
        workers = self.scheduler.workers.values()
        return {
            "jobs": [
                json.loads(job) for job in self.scheduler.get_metadata([_METADATA], {}).values()
            ],
            "workers": len(workers),
            "threads": sum(worker.nthreads for worker in workers),
            "busy": sum(min(worker.nthreads, len(worker.processing)) for worker in workers),
            "memory": sum(worker.memory.process for worker in workers),
            "lostWorkers": self.lost_workers,
            "interruptedTasks": self.interrupted_tasks,
            "failedTasks": self.failed_tasks,
        }


class _Html(RequestHandler):
    def get(self) -> None:
        self.set_header("Content-Security-Policy", _POLICY)
        self.write(resources.files(__package__).joinpath("dashboard.html").read_bytes())


class _State(RequestHandler):
    def initialize(self, page: Page) -> None:
        self.page = page

    def get(self) -> None:
        self.write(self.page.state())
