"""Fills an empty broker with topics, a few records in each partition, and groups that lag."""

import random
import sys
import time
from collections.abc import Callable
from functools import partial

from confluent_kafka import (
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


def require_topic(admin: AdminClient, name: str) -> None:
    if error := admin.list_topics(name, PATIENCE_SECONDS).topics[name].error:
        raise KafkaException(error)


def create(admin: AdminClient, topics: list[str], partitions: int) -> None:
    # The controller refuses a call that makes 10,000 metadata records or more.
    for first in range(0, len(topics), TOPICS_PER_CALL):
        batch = [NewTopic(name, partitions, 1) for name in topics[first : first + TOPICS_PER_CALL]]
        for created in admin.create_topics(batch, request_timeout=PATIENCE_SECONDS).values():
            created.result()
        # The broker makes the logs after the controller has answered, and can fall far behind.
        insist(partial(require_topic, admin, batch[-1].topic))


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
    for outcome in admin.alter_consumer_group_offsets(request)[group].result().topic_partitions:
        if outcome.error:
            raise KafkaException(outcome.error)


def main() -> None:
    address = sys.argv[1]
    topics, partitions, groups_per_topic = map(int, sys.argv[2:])
    chance = random.Random(1)
    ends = {f"topic-{n}": [chance.randint(1, 9) for _ in range(partitions)] for n in range(topics)}
    admin = AdminClient({"bootstrap.servers": address, "allow.auto.create.topics": False})
    create(admin, list(ends), partitions)
    write(address, ends)
    for topic, counts in ends.items():
        for number in range(groups_per_topic):
            positions = [
                TopicPartition(topic, partition, chance.randint(0, end))
                for partition, end in enumerate(counts)
            ]
            # A new cluster has no coordinator at first.
            insist(partial(commit, admin, f"group-{number}-of-{topic}", positions))


if __name__ == "__main__":
    main()
