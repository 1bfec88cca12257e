"""Many running Flink jobs, beside the same calls made one by one."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from harness import Failure
from harness.benches import Bench, lag_cluster, python_module, watching
from harness.benches.console import launched
from harness.benches.relay import http_requests, relay
from harness.benches.watching import BUDGET_PER_SECOND, WATCH_SECONDS
from harness.process import Process, free_ports
from harness.services import flink
from harness.system import run, say
from harness.timing import Command, compare

JOBS = 100
TOPIC = "orders"
RECORDS = 100
# Flink's default.
METRICS_SECONDS = 10
# Flink fetches metrics only when asked. After this long, weir has to wait for new ones.
PAUSE_SECONDS = 15

# With the key of each one's rows.
COMMANDS = {"weir lag --json": "consumers", "weir jobs --json": "jobs"}
PEER = "Python, one call at a time"


def measure(bench: Bench) -> None:
    jobs = bench.scaled(JOBS)
    names = [f"job-{number}" for number in range(jobs)]
    with bench.broker() as brokers, _cluster(brokers) as addresses:
        api = addresses["WEIR_TEST_FLINK"]
        client = python_module("flink_client", api)
        lag_cluster.create(lag_cluster.admin_client(brokers), [TOPIC], 1)
        lag_cluster.write(brokers, {TOPIC: [RECORDS]})
        say(f"Submitting {jobs:,} jobs")
        run(*client, "submit", addresses["WEIR_TEST_FLINK_CONTROL"], TOPIC, *names)
        print(f"Flink {flink.VERSION}, {jobs:,} running jobs")
        url, peer = f"flink://{urlsplit(api).netloc}", (*client, "list")
        watching.measure_start(bench.command_on(url), peer, jobs, jobs, bench.runs, PAUSE_SECONDS)
        _measure_commands(bench, url, peer, names)
        _measure_requests(bench, int(api.rpartition(":")[2]), jobs)


@contextmanager
def _cluster(brokers: str) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as name:
        try:
            yield flink.start_cluster(Path(name), brokers, f"{METRICS_SECONDS} s", first_port=19700)
        finally:
            Process(Path(name) / "cluster").stop()


def _measure_commands(bench: Bench, url: str, peer: Command, names: Sequence[str]) -> None:
    def check(outputs: Mapping[str, str]) -> None:
        if sorted(outputs[PEER].split()) != sorted(names):
            raise Failure("The peer did not get metrics for every job.")
        for command, key in COMMANDS.items():
            document = json.loads(outputs[command])
            watching.check_rows(command, document, key, names)
            if wrong := [row for row in document[key] if row["verdict"] != "ok"]:
                raise Failure(
                    f"{command} calls healthy jobs {watching.verdicts(wrong)}: {wrong[0]}"
                )

    ours = {command: bench.command_on(url, *command.split()[1:]) for command in COMMANDS}
    compare({**ours, PEER: peer}, bench.runs, check)


def _measure_requests(bench: Bench, api_port: int, jobs: int) -> None:
    [port] = free_ports(1, 19710)
    with (
        relay(port, api_port, http_requests) as proxy,
        launched(bench.command_on(f"flink://{proxy.address}")) as weir,
    ):
        watching.time_of_verdicts(weir, jobs, jobs)
        at_first = proxy.requests
        weir.watch(WATCH_SECONDS)
        rate = (proxy.requests - at_first) / WATCH_SECONDS
        tally = watching.tally(weir)
    print("\n| The console's requests | Sent | Budget |\n|---|---|---|")
    print(f"| Until the first verdicts | {at_first:,} | |")
    print(f"| A second, in the next {WATCH_SECONDS} s | {rate:.0f} | {BUDGET_PER_SECOND} |")
    print(f"\nThe console then shows: {tally}")
    print(f"Within the budget: {watching.yes_or_no(rate <= BUDGET_PER_SECOND)}", flush=True)
