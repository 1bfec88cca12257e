"""Producers and consumers whose pace a drill can change while they run."""

import json
import random
import threading
import time
from contextlib import suppress
from typing import Any

from confluent_kafka import Consumer, KafkaException, Message, Producer, TopicPartition

TICK_SECONDS = 0.1


class Paced:
    """Does `step` for as many records as its rate allows, in a thread of its own."""

    def __init__(self, per_second: float) -> None:
        self.per_second = per_second
        self._is_stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._is_stopped.set()
        self._thread.join()

    def step(self, records: int) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def _run(self) -> None:
        allowance, last = 0.0, time.monotonic()
        while not self._is_stopped.wait(TICK_SECONDS):
            now = time.monotonic()
            allowance, last = allowance + (now - last) * self.per_second, now
            self.step(int(allowance))
            allowance -= int(allowance)
        self.close()


class Writer(Paced):
    """Writes JSON to each partition in turn, or with one key wherever that belongs."""

    def __init__(
        self,
        address: str,
        topic: str,
        partitions: int,
        per_second: float,
        *,
        key: str | None = None,
        seconds_ago: float = 0,
    ) -> None:
        settings = {"linger.ms": 100, "message.timeout.ms": 3000, "enable.idempotence": False}
        self.producer = Producer({"bootstrap.servers": address, "log_level": 0, **settings})
        self._topic, self._partitions, self._key = topic, partitions, key
        self._seconds_ago, self._count = seconds_ago, 0
        super().__init__(per_second)

    def write(self, at: float) -> None:
        self._count += 1
        value = json.dumps({"order": self._count, "cents": self._count * 7 % 9000})
        place: dict[str, Any] = {"key": self._key}
        if self._key is None:
            place = {"key": f"order-{self._count}", "partition": self._count % self._partitions}
        self.producer.produce(self._topic, value, timestamp=int(at * 1000), **place)

    def step(self, records: int) -> None:
        for _ in range(records):
            self.write(time.time() - self._seconds_ago)
        self.producer.poll(0)

    def close(self) -> None:
        self.producer.flush(1)


class Member(Paced):
    """Takes as many records as its rate allows. At one that is no JSON, that partition stops."""

    def __init__(self, settings: dict[str, Any], topic: str, per_second: float) -> None:
        fixed = {"enable.auto.offset.store": False, "fetch.wait.max.ms": 300, "log_level": 0}
        self._consumer = Consumer({**settings, **fixed})
        self._consumer.subscribe([topic])
        self._blocked: set[int | None] = set()
        self.checks_records = True
        super().__init__(per_second)

    def step(self, records: int) -> None:
        newest: dict[int | None, Message] = {}
        for message in self._consumer.consume(min(records, 100_000), 0) if records else ():
            if message.error() or message.partition() in self._blocked:
                continue
            try:
                json.loads((message.value() or b"") if self.checks_records else b"{}")
            except ValueError:
                self._blocked.add(message.partition())
                self._consumer.pause(
                    [TopicPartition(message.topic() or "", message.partition() or 0)]
                )
            else:
                newest[message.partition()] = message
        for message in newest.values():
            # The partition may just have gone to another member.
            with suppress(KafkaException):
                self._consumer.store_offsets(message)

    def close(self) -> None:
        self._consumer.close()


def group_settings(
    address: str, group: str, commit_seconds: float, chance: random.Random
) -> dict[str, Any]:
    """Either protocol, since each leaves records of its own in the offsets topic."""
    classic = {"heartbeat.interval.ms": 500, "session.timeout.ms": 20_000}
    return {
        "bootstrap.servers": address,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "auto.commit.interval.ms": int(commit_seconds * 1000),
        **chance.choice([classic, {"group.protocol": "consumer"}]),
    }
