"""One function for each incident. It returns once the incident is under way."""

import json
import signal
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import ConsumerGroupTopicPartitions, Producer, TopicPartition

from harness.drills.clients import Member, Paced
from harness.drills.stage import Stage

POISON = b'{"order": 4711, "cents": N/A}'


def _stop(members: list[Member]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(Member.stop, members))


def producer_spike(stage: Stage) -> None:
    writer, _ = stage.steady(speed=stage.chance.uniform(1.1, 1.5))
    writer.per_second *= stage.chance.uniform(4, 8)
    stage.expect("producer-spike")


def consumer_slowed(stage: Stage) -> None:
    stage.steady(speed=stage.chance.uniform(0.15, 0.4))
    stage.expect("consumer-slowed")


def consumer_stopped(stage: Stage) -> None:
    _, members = stage.steady()
    stage.expect("consumer-stopped", mentions="no members")
    _stop(members)


def consumer_hung(stage: Stage) -> None:
    stage.steady(speed=0)
    stage.expect("consumer-stopped")


def slow_member(stage: Stage) -> None:
    _, members = stage.steady()
    number = stage.chance.randrange(stage.size)
    members[number].per_second *= stage.chance.uniform(0.15, 0.4) / 5
    stage.expect("slow-member", mentions=f"app-{number + 1}")


def poison_message(stage: Stage) -> None:
    writer, _ = stage.steady()
    partition = stage.chance.randrange(stage.partitions)
    writer.producer.produce(stage.name, POISON, partition=partition)
    stage.expect("poison-message", mentions=f"undecodable record in partition {partition}")


def spike_and_poison(stage: Stage) -> None:
    """Two incidents on one topic: one group is outrun, and a fast one meets a bad record."""
    stage.topic()
    writer, other = stage.writer(stage.rate), f"{stage.name}-fast"
    for member in stage.members(1.4):
        member.checks_records = False
    stage.members(30, other)
    stage.wait_until(stage.begins)
    writer.per_second *= stage.chance.uniform(4, 6)
    stage.expect("producer-spike")
    stage.wait_until(stage.begins + stage.timetable.incident / 5)
    writer.producer.produce(stage.name, POISON, partition=0)
    stage.expect("poison-message", other)


def hot_key(stage: Stage) -> None:
    stage.steady(speed=1.5)
    key = f"tenant-{stage.chance.randrange(100)}"
    stage.writer(stage.rate / stage.size * stage.chance.uniform(4, 7), key=key)
    stage.expect("hot-key", mentions=key)


def rebalancing(stage: Stage) -> None:
    _, members = stage.steady()
    stage.expect("rebalancing")
    period = stage.timetable.incident / stage.chance.uniform(16, 22)
    while True:
        members.pop().stop()
        if not stage.wait_until(time.time() + period / 2):
            return
        members.append(stage.member(5))
        if not stage.wait_until(time.time() + period):
            return


def rewind(stage: Stage) -> None:
    stage.topic()
    stage.writer_with_a_past(2 * stage.timetable.incident)
    members = stage.members(5, auto_offset_reset="latest")
    stage.wait_until(stage.begins)
    _stop(members)
    starts = [TopicPartition(stage.name, number, 0) for number in range(stage.partitions)]
    request = [ConsumerGroupTopicPartitions(stage.name, starts)]
    stage.cluster.admin.alter_consumer_group_offsets(request)[stage.name].result()
    stage.expect("rewind")
    stage.members(stage.chance.uniform(1.2, 2))


def open_transaction(stage: Stage) -> None:
    name = f"checkout-{stage.chance.randrange(100)}"
    settings = {"transactional.id": name, "transaction.timeout.ms": 900_000, "log_level": 0}
    producer = Producer({"bootstrap.servers": stage.cluster.address, **settings})
    producer.init_transactions()
    stage.steady()
    producer.begin_transaction()
    producer.produce(stage.name, b"{}", partition=stage.chance.randrange(stage.partitions))
    producer.flush()
    stage.expect("open-transaction", mentions=name)
    stage.is_over.wait()


def _lose_a_broker(
    stage: Stage, broker: int, replicas: list[list[int]], cause: str, **config: str
) -> None:
    stage.topic(replicas, **config)
    stage.writer(stage.rate)
    stage.members(5)
    stage.wait_until(stage.begins)
    stage.cluster.nodes[broker].send(signal.SIGKILL)
    stage.expect(cause, mentions=f"broker {broker}")


def broker_down(stage: Stage) -> None:
    _lose_a_broker(stage, 2, [[2]] + [[1]] * (stage.partitions - 1), "broker-down")


def under_min_isr(stage: Stage) -> None:
    _lose_a_broker(stage, 3, [[1, 3]] * stage.partitions, "under-min-isr", min_insync_replicas="2")


class _FileWriter(Paced):
    def __init__(self, stage: Stage) -> None:
        self.path = stage.cluster.directory / "source.txt"
        self._file = self.path.open("a", buffering=1)
        super().__init__(stage.rate)

    def step(self, records: int) -> None:
        self._file.write("a line\n" * records)

    def close(self) -> None:
        self._file.close()


def upstream(stage: Stage) -> None:
    def put(path: str, body: object) -> None:
        url = f"{stage.connect_url}/connectors/orders-source/{path}"
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(url, json.dumps(body).encode(), headers, method="PUT")
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()

    stage.topic()
    source = stage.keep(_FileWriter(stage))
    connector = "org.apache.kafka.connect.file.FileStreamSourceConnector"
    put("config", {"connector.class": connector, "file": str(source.path), "topic": stage.name})
    stage.members(20)
    stage.wait_until(stage.begins)
    put("pause", {})
    stage.expect("upstream", mentions="orders-source")


ALL: list[Callable[[Stage], None]] = [
    broker_down,
    under_min_isr,
    open_transaction,
    poison_message,
    producer_spike,
    consumer_slowed,
    consumer_stopped,
    consumer_hung,
    slow_member,
    rebalancing,
    hot_key,
    rewind,
    upstream,
    spike_and_poison,
]
