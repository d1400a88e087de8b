"""Checks pika's blocking connection. The interface is in checks.py."""

import sys
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.exceptions import ChannelClosedByBroker, ConnectionClosedByBroker, NackError, UnroutableError
from pika.spec import BasicProperties

from checks import PATIENCE_SECONDS, refusal, run, same

NEAR, FAR = sys.argv[1:3]


def connect(url: str) -> BlockingChannel:
    return pika.BlockingConnection(pika.URLParameters(url)).channel()


def publisher(arguments: dict[str, Any] | None = None) -> tuple[BlockingChannel, str]:
    """Returns a confirming channel, and a new queue."""
    channel, queue = connect(NEAR), f"pika-{uuid.uuid4()}"
    channel.confirm_delivery()
    channel.queue_declare(queue, durable=True, arguments=arguments)
    return channel, queue


def deliveries(
    channel: BlockingChannel, queue: str, arguments: dict[str, Any] | None = None
) -> Iterator[tuple[int, BasicProperties, bytes]]:
    """Yields each delivery's tag, properties and body."""
    for method, properties, body in channel.consume(
        queue, arguments=arguments, inactivity_timeout=PATIENCE_SECONDS
    ):
        if method is None or method.delivery_tag is None or properties is None or body is None:
            raise TimeoutError(f"nothing came from {queue}")
        yield method.delivery_tag, properties, body


def confirms() -> None:
    near, queue = publisher({"x-queue-type": "quorum"})
    for i in range(100):
        near.basic_publish("", queue, b"%d" % i, BasicProperties(delivery_mode=2))
    far = connect(FAR)
    far.basic_qos(prefetch_count=1)
    for i, (tag, _, body) in zip(range(100), deliveries(far, queue), strict=False):
        same("the body", body, b"%d" % i)
        far.basic_ack(tag)


def nacks_and_returns() -> None:
    near, queue = publisher({"x-max-length": 1, "x-overflow": "reject-publish"})
    near.basic_publish("", queue, b"fits", mandatory=True)
    refusal(NackError, lambda: near.basic_publish("", queue, b"does not"))
    refusal(UnroutableError, lambda: near.basic_publish("", f"{queue}-missing", b"lost", mandatory=True))


def headers() -> None:
    sent: dict[str, Any] = {
        "text": "青",
        "bytes": b"\x00\xff",
        "int": -7,
        "long": -(2**40),
        "decimal": Decimal("3.14"),
        "time": datetime(2024, 1, 2, tzinfo=UTC),
        "none": None,
        "nested": {"list": [1, "two", True]},
    }
    near, queue = publisher()
    near.queue_bind(queue, "amq.topic", f"{queue}.#")
    near.basic_publish("amq.topic", f"{queue}.a.b", b"", BasicProperties(headers=sent))
    same("the headers", next(deliveries(connect(FAR), queue))[1].headers, sent)


def transactions() -> None:
    near, queue = publisher()
    far = connect(FAR)
    far.tx_select()
    far.basic_publish("", queue, b"rolled back")
    far.tx_rollback()
    far.basic_publish("", queue, b"committed")
    far.tx_commit()
    same("the queue", [near.basic_get(queue, auto_ack=True)[2] for _ in range(2)], [b"committed", None])


def retry_after_a_delay() -> None:
    near, queue = publisher()
    delay = {"x-message-ttl": 100, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
    _, waiting = publisher(delay)
    near.basic_publish("", waiting, b"again")
    _, properties, body = next(deliveries(connect(FAR), queue))
    recorded: dict[str, Any] = dict(properties.headers or {})
    death = recorded["x-death"][0]
    same("the message", (body, death["queue"], death["reason"]), (b"again", waiting, "expired"))


def reply_queue() -> None:
    near, queue = publisher()
    replies = str(near.queue_declare("", exclusive=True).method.queue)
    near.basic_publish("", queue, b"question", BasicProperties(reply_to=replies, correlation_id="id"))
    far = connect(FAR)
    _, request, _ = next(deliveries(far, queue))
    correlated = BasicProperties(correlation_id=request.correlation_id)
    far.basic_publish("", str(request.reply_to), b"answer", correlated)
    _, reply, body = next(deliveries(near, replies))
    same("the reply", (body, reply.correlation_id), (b"answer", "id"))


def cancel_returns_what_is_unread() -> None:
    near, queue = publisher()
    for body in b"read", b"unread":
        near.basic_publish("", queue, body)
    far = connect(FAR)
    far.basic_ack(next(deliveries(far, queue))[0])
    far.cancel()
    same("what is left", next(deliveries(near, queue))[2], b"unread")


def stream() -> None:
    near, queue = publisher({"x-queue-type": "stream"})
    for body in b"a", b"b":
        near.basic_publish("", queue, body)
    far = connect(FAR)
    far.basic_qos(prefetch_count=10)
    _, properties, body = next(deliveries(far, queue, {"x-stream-offset": 1}))
    same("the message", (body, properties.headers), (b"b", {"x-stream-offset": 1}))


def errors() -> None:
    near, queue = publisher()
    closed = refusal(ChannelClosedByBroker, lambda: near.queue_declare(queue, durable=True, auto_delete=True))
    same("the code", closed.args[0], 406)
    same("another channel", near.connection.channel().queue_declare(queue, passive=True).method.queue, queue)
    closed = refusal(ConnectionClosedByBroker, lambda: connect(FAR).basic_qos(prefetch_size=1))
    same("the code for a prefetch size", closed.args[0], 540)


run(
    confirms,
    nacks_and_returns,
    headers,
    transactions,
    retry_after_a_delay,
    reply_queue,
    cancel_returns_what_is_unread,
    stream,
    errors,
)
