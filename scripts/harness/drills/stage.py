"""What one drill has to work with: its topic, its group, its dice and the run's timetable."""

import itertools
import random
import threading
import time
from dataclasses import dataclass, field
from typing import TypeVar

from harness.drills.clients import Member, Paced, Writer, group_settings
from harness.drills.cluster import Cluster

Client = TypeVar("Client", bound=Paced)


@dataclass(frozen=True)
class Timetable:
    """In seconds. A short one scales weir's own limits down with it."""

    calm: float
    incident: float
    commit_intervals: tuple[float, float]
    # The time between a batch consumer's runs: longer than a stall takes, and within the budget.
    pause: float
    health: str


FULL = Timetable(240, 600, (2, 10), 170, "")
SHORT = Timetable(
    35, 60, (0.8, 2), 23, 'max_age = "30s"\nstall_after = "15s"\nstall_after_over_budget = "10s"'
)


@dataclass
class Expectation:
    consumer: str
    # None for a healthy look-alike.
    cause: str | None
    commit_interval: float
    began: float | None = None
    # Words that the incident must have somewhere.
    mentions: str = ""


@dataclass
class Stage:
    name: str
    cluster: Cluster
    timetable: Timetable
    chance: random.Random
    started: float
    is_over: threading.Event
    connect_url: str | None
    expectations: list[Expectation] = field(default_factory=list)
    clients: list[Paced] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.size = self.chance.choice([2, 3, 4])
        self.partitions = self.size * self.chance.choice([2, 3])
        self.rate = self.chance.uniform(40, 120)
        self.commit_interval = self.chance.uniform(*self.timetable.commit_intervals)
        self.begins = self.started + self.timetable.calm * self.chance.uniform(0.9, 1.1)
        self.ends = self.started + self.timetable.calm + self.timetable.incident
        self._numbers = itertools.count(1)

    def wait_until(self, moment: float) -> bool:
        """False if the run is over by then."""
        return not self.is_over.wait(max(0, moment - time.time()))

    def keep(self, client: Client) -> Client:
        self.clients.append(client)
        return client

    def topic(self, replicas: list[list[int]] | None = None, **config: str) -> None:
        self.cluster.create(self.name, replicas or [[1]] * self.partitions, **config)

    def writer(self, rate: float, *, key: str | None = None, seconds_ago: float = 0) -> Writer:
        address = self.cluster.address
        return self.keep(
            Writer(address, self.name, self.partitions, rate, key=key, seconds_ago=seconds_ago)
        )

    def writer_with_a_past(self, seconds: float) -> Writer:
        """Its topic looks as if it had been written to at this rate for so long."""
        writer, now = self.writer(0), time.time()
        for count in range(int(seconds * self.rate)):
            writer.write(now - seconds + count / self.rate)
            if count % 10_000 == 0:
                writer.producer.flush()
        writer.producer.flush()
        writer.per_second = self.rate
        return writer

    def member(self, speed: float, group: str | None = None, **more: str) -> Member:
        """`speed` is a multiple of its share of the usual writes."""
        group = group or self.name
        # The same dice for each member, so that all speak one protocol.
        dice = random.Random(f"{group} {self.rate}")
        settings = group_settings(self.cluster.address, group, self.commit_interval, dice)
        settings["client.id"] = f"app-{next(self._numbers)}"
        settings |= {key.replace("_", "."): value for key, value in more.items()}
        return self.keep(Member(settings, self.name, speed * self.rate / self.size))

    def members(self, speed: float, group: str | None = None, **more: str) -> list[Member]:
        return [self.member(speed, group, **more) for _ in range(self.size)]

    def steady(self, speed: float = 5) -> tuple[Writer, list[Member]]:
        """A topic and a group that keeps up with it, until the incident is due."""
        self.topic()
        writer, members = self.writer(self.rate), self.members(5)
        self.wait_until(self.begins)
        for member in members:
            member.per_second *= speed / 5
        return writer, members

    def expect(self, cause: str | None, group: str | None = None, mentions: str = "") -> None:
        """Call it at the moment when the incident begins."""
        began = time.time() if cause else None
        expectation = Expectation(group or self.name, cause, self.commit_interval, began, mentions)
        self.expectations.append(expectation)
