"""Calls the tasks of tasks.py, whose worker has one process and a prefetch of one.

The interface is in checks.py.
"""

import sys
import time
from typing import Any

from celery import chain

from checks import PATIENCE_SECONDS, refusal, run, same
from tasks import app

app.conf.broker_url = sys.argv[1]


def call(task: str, *args: object, countdown: int | None = None) -> Any:  # noqa: ANN401 (Celery has no types)
    return app.tasks[f"tasks.{task}"].apply_async(args, countdown=countdown)


def remote_control() -> None:
    """This comes first, since it waits until the worker is up."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (answers := app.control.ping(timeout=1, limit=1)) and time.monotonic() < deadline:
        pass
    same("the answers", [list(answer.values()) for answer in answers], [[{"ok": "pong"}]])


def results() -> None:
    sums = [call("add", i, i) for i in range(50)]
    same("the sums", [result.get(PATIENCE_SECONDS) for result in sums], list(range(0, 100, 2)))


def chains() -> None:
    add = app.tasks["tasks.add"]
    same("the sum", chain(add.s(1, 2), add.s(3), add.s(4))().get(PATIENCE_SECONDS), 10)


def retries() -> None:
    recovers, gives_up = call("succeed_after", 2), call("succeed_after", 3)
    same("the retries", recovers.get(PATIENCE_SECONDS), 2)
    same("the failure", str(refusal(ValueError, lambda: gives_up.get(PATIENCE_SECONDS))), "not yet")


def requeues() -> None:
    same("the result", call("requeue_once").get(PATIENCE_SECONDS), "redelivered")


def countdowns() -> None:
    """The distant tasks would fill the worker's prefetch, if a change did not reach its running consumer."""
    distant = [call("now", countdown=3600) for _ in range(6)]
    due = time.time() + 3
    ran = call("now", countdown=3).get(PATIENCE_SECONDS)
    # The broker's clock counts whole milliseconds.
    same(f"whether a task that was due at {due} and ran at {ran} was early", ran < due - 0.01, False)
    same("the distant tasks", {result.state for result in distant}, {"PENDING"})


run(remote_control, results, chains, retries, requeues, countdowns)
