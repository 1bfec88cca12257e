"""Fills an empty broker with topics, a few records in each partition, and groups that lag."""

import random
import sys
import time
from collections.abc import Callable
from functools import partial

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

PATIENCE_SECONDS = 300
TOPICS_PER_CALL = 25


def insist(call: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            call()
            return
        except KafkaException:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def create(admin: AdminClient, topics: list[str], partitions: int) -> None:
    # The controller refuses a call that makes 10,000 metadata records or more.
    for first in range(0, len(topics), TOPICS_PER_CALL):
        batch = [NewTopic(name, partitions, 1) for name in topics[first : first + TOPICS_PER_CALL]]
        for created in admin.create_topics(batch, request_timeout=PATIENCE_SECONDS).values():
            created.result()


def await_logs(address: str, topics: list[str], partitions: int) -> None:
    """The broker hears of topics, and makes their logs, after the controller has answered."""
    consumer = Consumer({"bootstrap.servers": address, "group.id": "never-joined"})
    for topic in topics:
        insist(partial(consumer.get_watermark_offsets, TopicPartition(topic, partitions - 1), 10))
    consumer.close()


def write(address: str, ends: dict[str, list[int]]) -> None:
    errors: list[object] = []
    producer = Producer({"bootstrap.servers": address, "enable.idempotence": True})
    for topic, counts in ends.items():
        for partition, count in enumerate(counts):
            for _ in range(count):
                producer.produce(
                    topic, b"value", partition=partition, on_delivery=lambda e, _: errors.append(e)
                )
        producer.poll(0)
    if producer.flush(PATIENCE_SECONDS) or any(errors):
        sys.exit(f"Records were not written: {next(filter(None, errors), 'timed out')}")


def commit(admin: AdminClient, group: str, positions: list[TopicPartition]) -> None:
    request = [ConsumerGroupTopicPartitions(group, positions)]
    # A new cluster has no coordinator at first.
    insist(lambda: admin.alter_consumer_group_offsets(request)[group].result())


def main() -> None:
    address = sys.argv[1]
    topics, partitions, groups_per_topic = map(int, sys.argv[2:])
    chance = random.Random(1)
    ends = {f"topic-{n}": [chance.randint(1, 9) for _ in range(partitions)] for n in range(topics)}
    admin = AdminClient({"bootstrap.servers": address})
    create(admin, list(ends), partitions)
    await_logs(address, list(ends), partitions)
    write(address, ends)
    for topic, counts in ends.items():
        for number in range(groups_per_topic):
            positions = [
                TopicPartition(topic, partition, chance.randint(0, end))
                for partition, end in enumerate(counts)
            ]
            commit(admin, f"group-{number}-of-{topic}", positions)


if __name__ == "__main__":
    main()
