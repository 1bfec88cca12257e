"""Freezes, thaws, kills and restarts brokers under three consoles, one of them in valgrind."""

import argparse
import itertools
import os
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.cimpl import NewTopic

from harness import Failure
from harness.benches import lag_cluster
from harness.screens.console import ESCAPE, Console, console
from harness.services import Service
from harness.system import exit_with, require_programs, say
from harness.toolchain import build_example

TOPIC, GROUP = "orders", "billing"
# One partition has each broker alone, and the replicas of the other topic take over.
REPLICAS = {TOPIC: [[1], [2], [3]], "mirrored": [[2, 3], [3, 2], [2, 1]]}
# Shorter than the time after which the controller fences a broker, and longer.
FAULT_SECONDS = (5, 30)
RECOVERY_SECONDS = 120
# It looks only for bad accesses. When a read is closed during a fault, librdkafka can lose a few
# kilobytes for a partition; scripts/leaks looks for leaks without faults.
VALGRIND = ("valgrind", "--fair-sched=yes", "--leak-check=no")
SIGNS_OF_TROUBLE = ("partial", "stale", "is down", "did not answer", "at least")
# Reading messages opens a client of librdkafka, and leaving closes it.
KEYS = ("1", "j", "m", "f", ESCAPE, "X", ESCAPE, "8", "2", "m", ESCAPE)


class Workload:
    """Keeps records coming, and keys going to each console."""

    def __init__(self, address: str, consoles: Sequence[Console]) -> None:
        self._producer = Producer({"bootstrap.servers": address, "log_level": 0})
        self._consoles = consoles

    def round(self) -> None:
        for key in KEYS:
            for topic, partition in itertools.product(REPLICAS, range(3)):
                self._producer.produce(topic, b"record", partition=partition)
            self._producer.poll(0)
            for weir in self._consoles:
                weir.press(key)
                weir.watch(0.15)

    def run_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.round()

    def wait_for_recovery(self) -> None:
        deadline = time.monotonic() + RECOVERY_SECONDS
        for weir in self._consoles:
            weir.press("1")
        while unwell := [weir for weir in self._consoles if not _is_well(weir)]:
            if time.monotonic() > deadline:
                raise Failure(
                    "\n".join(["A console has not recovered:", *unwell[0].screen.display])
                )


def _is_well(weir: Console) -> bool:
    weir.watch(0.3)
    screen = "\n".join(weir.screen.display)
    return GROUP in screen and not any(word in screen for word in SIGNS_OF_TROUBLE)


def _populate(address: str) -> None:
    admin = lag_cluster.admin_client(address)
    topics = [NewTopic(name, 3, replica_assignment=ids) for name, ids in REPLICAS.items()]
    for created in admin.create_topics(topics).values():
        created.result()
    lag_cluster.write(address, {topic: [5, 5, 5] for topic in REPLICAS})
    lag_cluster.commit(admin, GROUP, itertools.product(REPLICAS, range(3), [1]))


def _break_brokers(trio: Service, workload: Workload, minutes: float) -> int:
    """Gives the number of faults."""
    deadline = time.monotonic() + minutes * 60
    faults = itertools.cycle(itertools.product(FAULT_SECONDS, "23", ("freeze", "kill")))
    count = 0
    while time.monotonic() < deadline:
        seconds, name, fault = next(faults)
        say(f"{fault} broker {name} for {seconds} s")
        node = trio.process(name)
        node.send(signal.SIGSTOP if fault == "freeze" else signal.SIGKILL)
        workload.run_for(seconds)
        if fault == "freeze":
            node.send(signal.SIGCONT)
        else:
            node.restart()
        workload.round()
        workload.wait_for_recovery()
        count += 1
    return count


def _quit(weir: Console) -> None:
    weir.press("q")
    # Reading fails once it has closed the terminal.
    with suppress(OSError):
        weir.watch(RECOVERY_SECONDS)
    if code := os.waitstatus_to_exitcode(os.waitpid(weir.pid, 0)[1]):
        raise Failure(f"A console ended with {code}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/faults", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="how long it goes on (20)")
    minutes = parser.parse_args().minutes
    # Leaving by an exception lets the brokers be stopped.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    require_programs({"valgrind": "valgrind"})
    binary, trio = build_example("system_allocator"), Service("kafka-trio")
    with ExitStack() as cleanup:
        if not trio.up():
            raise Failure("This breaks kafka-trio. Run `scripts/services down kafka-trio` first.")
        cleanup.callback(trio.down)
        address = (trio.environment() or {})["WEIR_TEST_KAFKA_TRIO"]
        _populate(address)
        directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        log = directory / "valgrind.log"
        environment = {
            **os.environ,
            "TERM": "xterm-256color",
            "WEIR_STATE_DIR": str(directory),
            "WEIR_CACHE_DIR": str(directory),
        }
        command = [str(binary), f"kafka://{address}", "--config", os.devnull]
        consoles = [
            cleanup.enter_context(console([*prefix, *command], environment, 80, 24))
            for prefix in ([], [], [*VALGRIND, f"--log-file={log}"])
        ]
        workload = Workload(address, consoles)
        try:
            workload.wait_for_recovery()
            count = _break_brokers(trio, workload, minutes)
        except OSError as error:
            raise Failure(f"A console has died ({error}).\n{log.read_text()}") from error
        for weir in consoles:
            _quit(weir)
        if "ERROR SUMMARY: 0 errors" not in log.read_text():
            raise Failure(log.read_text())
    print(f"Each console recovered from {count} faults, and valgrind found no bad access.")


if __name__ == "__main__":
    exit_with(main)
