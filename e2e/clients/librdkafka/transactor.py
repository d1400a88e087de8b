"""The driver's transactional producers."""

import sys

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer


class Transactor:
    def __init__(self, connection: dict[str, str], identity: str, timeout_ms: str, source: str) -> None:
        self.producer = Producer(
            {**connection, "transactional.id": identity, "transaction.timeout.ms": timeout_ms}
        )
        self.producer.init_transactions()
        self.open = False
        self.consumer: Consumer | None = None
        if source != "-":
            self.consumer = Consumer(
                {
                    **connection,
                    "group.id": identity,
                    "enable.auto.commit": "false",
                    "auto.offset.reset": "earliest",
                }
            )
            self.consumer.subscribe([source])

    def send(self, topic: str, partition: str, value: str | bytes | None) -> None:
        if not self.open:
            self.producer.begin_transaction()
            self.open = True
        # Without this, a topic that is new to the producer waits for a scan that runs once a second.
        self.producer.list_topics(topic)
        errors: list[KafkaError | None] = []
        self.producer.produce(
            topic, value=value, partition=int(partition), on_delivery=lambda error, _: errors.append(error)
        )
        try:
            self.producer.flush()
        except SystemError as wrapper:  # how the binding reports a fatal error during a callback
            raise (wrapper.__cause__ or wrapper) from None
        if errors != [None]:
            raise KafkaException(*errors)

    def copy(self, topic: str) -> None:
        assert self.consumer is not None
        (message,) = self.consumer.consume(1)
        if error := message.error():
            raise KafkaException(error)
        self.send(topic, "0", message.value())
        self.producer.send_offsets_to_transaction(
            self.consumer.position(self.consumer.assignment()), self.consumer.consumer_group_metadata()
        )

    def commit(self) -> None:
        self.open = False
        self.producer.commit_transaction()

    def abort(self) -> None:
        self.open = False
        self.producer.abort_transaction()

    def close(self) -> None:
        if self.consumer is not None:
            self.consumer.close()


def obey(connection: dict[str, str]) -> None:
    producers: dict[str, Transactor] = {}
    for line in sys.stdin:
        name, verb, *args = line.split()
        try:
            if verb == "init":
                producers[name] = Transactor(connection, *args)
            else:
                getattr(producers[name], verb)(*args)
            print("done", flush=True)
        except KafkaException as refusal:
            print("refused", refusal, flush=True)
