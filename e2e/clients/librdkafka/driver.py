"""Drives librdkafka, through confluent-kafka. The line protocol is in ../driver/driver.go."""

import sys
import threading
from collections.abc import Callable

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewPartitions, NewTopic

import transactor

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
ASSIGNORS = {"eager": "range", "cooperative": "cooperative-sticky"}


def emit(*fields: object) -> None:
    print(*(field.decode() if isinstance(field, bytes) else field for field in fields), flush=True)


def connection(brokers: str) -> dict[str, str]:
    # The back-off would otherwise grow to 10 s while a node is down, and only lengthen the test.
    return {"bootstrap.servers": brokers, "reconnect.backoff.max.ms": "500"}


def report_delivery(error: KafkaError | None, message: Message) -> None:
    if error is not None:
        raise KafkaException(error)
    emit("acked", message.key(), message.partition(), message.offset())


def produce(brokers: str, topic: str) -> None:
    producers = {
        codec: Producer({**connection(brokers), "enable.idempotence": "true", "compression.type": codec})
        for codec in CODECS
    }

    def send_input() -> None:
        for line in sys.stdin:
            codec, partition, key, value, headers = line.split()
            pairs = (header.split("=") for header in headers.split(","))
            producers[codec].produce(
                topic,
                key=key,
                value=value,
                partition=int(partition),
                headers=[(name, text) for name, text in pairs],
                on_delivery=report_delivery,
            )

    sender = threading.Thread(target=send_input, daemon=True)
    sender.start()
    while sender.is_alive():
        for producer in producers.values():
            producer.poll(0)
        sender.join(0.005)
    for producer in producers.values():
        producer.flush()


def report_partitions(event: str) -> Callable[[Consumer, list[TopicPartition]], None]:
    return lambda _, partitions: emit(event, *(each.partition for each in partitions))


def consume(brokers: str, topic: str, group: str, strategy: str, instance: str, session_ms: str) -> None:
    config = {
        **connection(brokers),
        "group.id": group,
        "auto.commit.interval.ms": "500",
        "auto.offset.reset": "earliest",
        "enable.auto.offset.store": "false",
        "check.crcs": "true",
    }
    if strategy in ASSIGNORS:
        config["partition.assignment.strategy"] = ASSIGNORS[strategy]
        config["session.timeout.ms"] = session_ms
        config["heartbeat.interval.ms"] = "500"
    else:
        config["group.protocol"] = "consumer"
    if strategy == "pattern":
        topic = f"^{topic}.*"
    if instance != "-":
        config["group.instance.id"] = instance
    consumer = Consumer(config)
    consumer.subscribe(
        [topic], on_assign=report_partitions("assigned"), on_revoke=report_partitions("revoked")
    )
    reader = threading.Thread(target=sys.stdin.read, daemon=True)
    reader.start()
    while reader.is_alive():
        message = consumer.poll(0.1)
        if message is None:
            continue
        if error := message.error():
            raise KafkaException(error)
        emit("record", message.partition(), message.offset(), message.key(), message.value(), join(message))
        consumer.store_offsets(message)
    consumer.close()


def join(message: Message) -> str:
    """Returns the message's headers as one field."""
    headers = message.headers() or []
    assert isinstance(headers, list)
    return ",".join(f"{name}={value.decode()}" for name, value in headers if isinstance(value, bytes))


def read(brokers: str, topic: str) -> None:
    # librdkafka reads only committed records by default, and wants a group's name even if it joins none.
    consumer = Consumer(
        {**connection(brokers), "group.id": "unused", "enable.auto.commit": "false", "check.crcs": "true"}
    )
    consumer.assign([TopicPartition(topic, 0, 0)])
    reader = threading.Thread(target=sys.stdin.read, daemon=True)
    reader.start()
    while reader.is_alive():
        if (message := consumer.poll(0.1)) is None:
            continue
        if error := message.error():
            raise KafkaException(error)
        value = message.value()
        emit(
            "record", message.offset(), message.timestamp()[1], message.key(), "-" if value is None else value
        )
    consumer.close()


def administer(role: str, brokers: str, topic: str, *numbers: int) -> None:
    admin = AdminClient({**connection(brokers)})
    match role:
        case "create":
            results = admin.create_topics([NewTopic(topic, numbers[0], numbers[1])])
        case "grow":
            results = admin.create_partitions([NewPartitions(topic, numbers[0])])
        case "delete":
            results = admin.delete_topics([topic])
        case "trim":
            before = TopicPartition(topic, numbers[0], numbers[1])
            for deleted in admin.delete_records([before]).values():
                deleted.result()
            return
        case _:
            sys.exit(f"unknown role {role}")
    results[topic].result()


def main(role: str, brokers: str, topic: str, *args: str) -> None:
    match role:
        case "produce":
            produce(brokers, topic)
        case "consume":
            consume(brokers, topic, *args)
        case "read":
            read(brokers, topic)
        case "transact":
            transactor.obey(connection(brokers))
        case _:
            administer(role, brokers, topic, *map(int, args))


if __name__ == "__main__":
    main(*sys.argv[1:])
