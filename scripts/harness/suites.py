"""Runs the test suites, two at a time, each with the services that it needs."""

import os
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from harness import Failure
from harness.services import Service, all_services
from harness.system import CHECKOUT, say

UNIT = "lib"
# These load the shared Kafka broker most, so they run one after another, beside all the others.
ON_KAFKA = ("kafka", "frameworks", "flink")
# The tests mostly wait on brokers, so more of them than there are cores can run at once.
THREADS = "5"


def all_suites() -> list[str]:
    return [UNIT, *sorted(main.parent.name for main in CHECKOUT.glob("tests/*/main.rs"))]


def _command(suite: str) -> list[str]:
    return ["cargo", "test", "--locked", "--lib" if suite == UNIT else f"--test={suite}"]


def suites_matching(filters: list[str]) -> list[str]:
    """Fails for a filter that is in no test's name, since cargo would report success."""
    names: dict[str, list[str]] = {}
    for suite in all_suites():
        command = [*_command(suite), "--quiet", "--", "--list", "--format=terse"]
        listing = subprocess.run(
            command, cwd=CHECKOUT, stdout=subprocess.PIPE, text=True, check=False
        )
        if listing.returncode != 0:
            raise Failure("cargo could not list the tests")
        names[suite] = re.findall(r"^(.+): test$", listing.stdout, re.M)
    found = {
        text: {suite for suite, own in names.items() if any(text in name for name in own)}
        for text in filters
    }
    if unmatched := [repr(text) for text, suites in found.items() if not suites]:
        raise Failure(f"no test has a name that contains {' or '.join(unmatched)}")
    return [suite for suite in names if any(suite in suites for suites in found.values())]


def recap(output: str) -> list[str]:
    """The beginning and the end of what each failed test said, without its backtrace."""
    report = re.compile(r"^---- .*?(?=^---- |^failures:|^stack backtrace:)", re.M | re.DOTALL)
    lines: list[str] = []
    for text in report.findall(output):
        said = [line.rstrip()[:300] for line in text.splitlines() if "RUST_BACKTRACE" not in line]
        said = [line for line in said if line]
        lines += said if len(said) <= 20 else [*said[:8], "...", *said[-12:]]
    return lines


def _start(services: list[Service], cleanup: ExitStack) -> dict[str, str]:
    # One service may start another, so see which are down before starting any.
    for service in services:
        if service.environment() is None:
            cleanup.callback(service.down)
    environment: dict[str, str] = {}
    for service in services:
        service.up()
        environment |= service.environment() or {}
    return environment


class _Run:
    def __init__(self, filters: list[str], environment: dict[str, str]) -> None:
        self._filters = filters
        self._environment = {"RUST_TEST_THREADS": THREADS, **os.environ, **environment}
        self._running: list[subprocess.Popen[str]] = []
        self._is_cancelled = threading.Event()

    def one_by_one(self, suites: list[str]) -> list[str]:
        """Gives the lines that tell what has failed."""
        told: list[str] = []
        for suite in suites:
            if not self._is_cancelled.is_set():
                with ExitStack() as cleanup:
                    own = [service for service in all_services() if service.suite == suite]
                    told += self._suite(suite, _start(own, cleanup))
        return told

    def cancel(self) -> None:
        self._is_cancelled.set()
        for cargo in self._running:
            cargo.terminate()

    def _suite(self, suite: str, environment: dict[str, str]) -> list[str]:
        started, output = time.monotonic(), ""
        with subprocess.Popen(
            [*_command(suite), "--", *self._filters],
            cwd=CHECKOUT,
            env=self._environment | environment,
            stdout=subprocess.PIPE,
            errors="replace",
        ) as cargo:
            self._running.append(cargo)
            for line in cargo.stdout or ():
                print(f"{suite}: {line}", end="", flush=True)
                output += line
        say(f"== {suite} took {time.monotonic() - started:.0f} s")
        return [] if cargo.returncode == 0 else [f"The suite {suite}:", *recap(output)]


def run_suites(suites: list[str], filters: list[str]) -> None:
    """Failures are told again at the end, which is all that a cut-off log may show."""
    with ExitStack() as cleanup:
        shared = [service for service in all_services() if service.suite is None]
        run = _Run(filters, _start(shared, cleanup))
        pool = cleanup.enter_context(ThreadPoolExecutor())
        cleanup.callback(run.cancel)
        on_kafka = [suite for suite in ON_KAFKA if suite in suites]
        others = [suite for suite in suites if suite not in ON_KAFKA]
        told = [line for lines in pool.map(run.one_by_one, [on_kafka, others]) for line in lines]
    if told:
        raise Failure("\n".join(["cargo test failed", *told]))
