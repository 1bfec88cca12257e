"""Healthy consumers that could pass for incidents, and the noise of a busy offsets topic."""

import time
from collections.abc import Callable

from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from harness.drills.stage import Stage

NOISE_PARTITIONS = 100
NOISE_COMMITS_A_SECOND = 15


def batch_consumer(stage: Stage) -> None:
    """weir looks late in its pause."""
    stage.topic()
    stage.writer(stage.rate)
    stage.expect(None)
    pause = stage.timetable.pause
    last = stage.ends - 0.9 * pause
    first = int((last - stage.started) // pause)
    for runs_left in range(first, -100, -1):
        if not stage.wait_until(last - runs_left * pause):
            return
        member = stage.member(5000)
        stage.wait_until(time.time() + 3)
        member.stop()


def slow_committer(stage: Stage) -> None:
    stage.commit_interval = stage.timetable.pause * stage.chance.uniform(0.8, 1)
    stage.topic()
    stage.writer(stage.rate)
    stage.members(5)
    stage.expect(None)


def backfill(stage: Stage) -> None:
    """A new group reads a topic from its start, and is still at it."""
    stage.topic()
    speed = stage.chance.uniform(1.5, 2)
    stage.writer_with_a_past(2 * (stage.ends - stage.started))
    stage.members(speed)
    stage.expect(None)


def backdated_writes(stage: Stage) -> None:
    """A producer's backfill: its records are dated yesterday, and are read at once."""
    stage.topic()
    stage.writer(stage.rate, seconds_ago=20 * 3600)
    stage.members(5)
    stage.expect(None)


def rolling_restart(stage: Stage) -> None:
    _, members = stage.steady()
    stage.expect(None)
    step = stage.timetable.incident / 2 / stage.size
    for left, member in zip(range(stage.size, 0, -1), members, strict=True):
        stage.wait_until(stage.ends - left * step)
        member.stop()
        stage.wait_until(time.time() + step * stage.chance.uniform(0.1, 0.5))
        stage.member(5)


def noise(stage: Stage) -> None:
    stage.topic([[1]] * NOISE_PARTITIONS)
    positions = [TopicPartition(stage.name, number, 0) for number in range(NOISE_PARTITIONS)]
    count, started = 0, time.time()
    while stage.wait_until(started + count / NOISE_COMMITS_A_SECOND):
        count += 1
        request = [ConsumerGroupTopicPartitions(f"{stage.name}-{count % 4}", positions)]
        for answer in stage.cluster.admin.alter_consumer_group_offsets(request).values():
            answer.exception()


ALL: list[Callable[[Stage], None]] = [
    batch_consumer,
    slow_committer,
    backfill,
    backdated_writes,
    rolling_restart,
]
