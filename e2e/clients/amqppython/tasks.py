"""A Celery application. TASK_QUEUE names its queue, and TASK_QUEUE_TYPE is classic or quorum.

With a classic queue the worker holds a countdown itself, and raises its prefetch to make room. With a
quorum queue the broker holds it, in a chain of 28 exchanges and queues with TTLs.
"""

import os
import time

from celery import Celery, Task
from celery.exceptions import Reject

QUEUE, QUEUE_TYPE = os.environ["TASK_QUEUE"], os.environ["TASK_QUEUE_TYPE"]

app = Celery("tasks", backend="rpc://")
app.conf.update(task_default_queue=QUEUE, control_exchange=QUEUE, task_acks_late=True)
if QUEUE_TYPE == "quorum":
    app.conf.update(
        task_default_queue_type="quorum",
        task_default_exchange_type="topic",
        broker_transport_options={"confirm_publish": True},
    )


def add(a: int, b: int) -> int:
    return a + b


def now() -> float:
    return time.time()


def succeed_after(task: Task, failures: int) -> int:
    if task.request.retries < failures:
        raise task.retry(exc=ValueError("not yet"), countdown=1, max_retries=2)
    return int(task.request.retries)


def requeue_once(task: Task) -> str:
    if not task.request.delivery_info["redelivered"]:
        raise Reject(requeue=True)
    return "redelivered"


app.task(add)
app.task(now)
app.task(succeed_after, bind=True)
app.task(requeue_once, bind=True)
