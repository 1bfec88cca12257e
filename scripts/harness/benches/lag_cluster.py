"""Fills an empty broker with many topics, and with groups of which some lag."""

import random
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from harness import Failure
from harness.benches import Bench
from harness.system import say

PATIENCE_SECONDS = 300
PARTITIONS_PER_CALL = 500

TOPICS = 500
PARTITIONS_PER_TOPIC = 20
GROUPS_PER_TOPIC = 2
# The first group of each topic is behind on this many partitions.
BEHIND_PER_TOPIC = 4
# More than a probe fetches, so that each takes all that it may.
BACKLOG_RECORDS = 24
RECORD = b"x" * 1000
RECORDS_PER_BATCH = 3


@dataclass(frozen=True)
class Sizes:
    partitions: int
    groups: int
    positions: int
    behind: int


def populate(bench: Bench, address: str) -> Sizes:
    count = bench.scaled(TOPICS)
    partitions, groups = count * PARTITIONS_PER_TOPIC, count * GROUPS_PER_TOPIC
    say(f"Creating {partitions:,} partitions and {groups:,} groups")
    chance = random.Random(1)
    ends = {
        f"topic-{number}": [
            chance.randint(1, 3) + (BACKLOG_RECORDS if partition < BEHIND_PER_TOPIC else 0)
            for partition in range(PARTITIONS_PER_TOPIC)
        ]
        for number in range(count)
    }
    admin = admin_client(address)
    create(admin, list(ends), PARTITIONS_PER_TOPIC)
    write(address, ends)
    for topic, counts in ends.items():
        for number in range(GROUPS_PER_TOPIC):
            positions = (
                (topic, partition, end % BACKLOG_RECORDS if number == 0 else end)
                for partition, end in enumerate(counts)
            )
            commit(admin, f"group-{number}-of-{topic}", positions)
    return Sizes(partitions, groups, groups * PARTITIONS_PER_TOPIC, count * BEHIND_PER_TOPIC)


def admin_client(address: str) -> AdminClient:
    quiet = {"allow.auto.create.topics": False, "log_level": 0}
    return AdminClient({"bootstrap.servers": address, **quiet})


def create(admin: AdminClient, topics: list[str], partitions: int) -> None:
    # The controller refuses a call that makes 10,000 metadata records or more.
    step = PARTITIONS_PER_CALL // partitions
    for first in range(0, len(topics), step):
        batch = [NewTopic(name, partitions, 1) for name in topics[first : first + step]]
        for created in admin.create_topics(batch, request_timeout=PATIENCE_SECONDS).values():
            created.result()
        # The broker makes the logs after the controller has answered, and can fall far behind.
        _insist(partial(_require_topic, admin, batch[-1].topic))


def write(address: str, counts: Mapping[str, list[int]]) -> None:
    """Takes the number of records for each partition of each topic."""
    errors: list[object] = []
    producer = Producer(
        {
            "bootstrap.servers": address,
            "enable.idempotence": True,
            # A new cluster keeps its first producer waiting, with a warning.
            "log_level": 3,
            "batch.num.messages": RECORDS_PER_BATCH,
        }
    )
    for topic, partitions in counts.items():
        for partition, count in enumerate(partitions):
            for _ in range(count):
                producer.produce(
                    topic, RECORD, partition=partition, on_delivery=lambda e, _: errors.append(e)
                )
        producer.poll(0)
    if producer.flush(PATIENCE_SECONDS) or any(errors):
        raise Failure(f"Records were not written: {next(filter(None, errors), 'timed out')}")


def commit(admin: AdminClient, group: str, positions: Iterable[tuple[str, int, int]]) -> None:
    """Takes a topic, a partition and an offset for each position."""
    request = [ConsumerGroupTopicPartitions(group, [TopicPartition(*each) for each in positions])]

    def attempt() -> None:
        for outcome in admin.alter_consumer_group_offsets(request)[group].result().topic_partitions:
            if outcome.error:
                raise KafkaException(outcome.error)

    # A new cluster has no coordinator at first.
    _insist(attempt)


def _insist(call: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            call()
            return
        except KafkaException:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def _require_topic(admin: AdminClient, name: str) -> None:
    if error := admin.list_topics(name, PATIENCE_SECONDS).topics[name].error:
        raise KafkaException(error)
