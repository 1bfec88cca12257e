"""Many Cloud Tasks queues, beside the same calls made one by one."""

import json
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import requests

from harness import Failure
from harness.benches import Bench, python_module, tasks_queues, watching
from harness.benches.console import launched
from harness.benches.watching import BUDGET_PER_SECOND, WATCH_SECONDS
from harness.process import Process
from harness.services import cloud_tasks
from harness.system import say
from harness.timing import Command, compare

QUEUES = 1000
PROJECT, REGION = "fake-bench", "us-central1"
LOCATION = f"projects/{PROJECT}/locations/{REGION}"
CALLS = f"projects/{PROJECT}/calls"

# What weir allows itself in listings of tasks.
LISTINGS_AT_FIRST = 100
LISTINGS_PER_SECOND = 2
# Google's quota, which the project's applications share.
LIST_REQUESTS_PER_MINUTE = 600

TASKS = "weir tasks --json"
# With the key of each one's rows.
COMMANDS = {"weir lag --json": "consumers", TASKS: "queues"}
PEER = "Python, one call at a time"


def measure(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        try:
            addresses = cloud_tasks.start(directory, first_port=19720)
            _measure(bench, directory / "config.toml", addresses["WEIR_TEST_CLOUD_TASKS"])
        finally:
            for file in directory.glob("*/pid.json"):
                Process(file.parent).stop()


def _measure(bench: Bench, config: Path, api: str) -> None:
    queues = tasks_queues.queues(bench.scaled(QUEUES))
    counts = {queue["name"]: len(queue["tasks"]) for queue in queues}
    empty = list(counts.values()).count(0)
    say(f"Creating {len(queues):,} queues")
    _control(api, "PUT", LOCATION, {"queues": queues})
    url = f"cloudtasks://{PROJECT}/{REGION}"
    config.write_text(f'[connections.bench]\nurl = "{url}"\nendpoint = "{api}"\n')
    peer = python_module("tasks_client", api, LOCATION)
    last_outputs: dict[str, str] = {}

    def weir(*arguments: str) -> Command:
        return bench.command_on("bench", *arguments, config=config)

    def check(outputs: Mapping[str, str]) -> None:
        if json.loads(outputs[PEER]) != counts:
            raise Failure("The peer did not list every task.")
        for command, key in COMMANDS.items():
            watching.check_rows(command, json.loads(outputs[command]), key, counts)
        if {row["name"]: row["tasks"] for row in json.loads(outputs[TASKS])["queues"]} != counts:
            raise Failure(f"{TASKS} has wrong counts of tasks.")
        last_outputs.update(outputs)

    print(f"Cloud Tasks in memory, {len(queues):,} queues, {sum(counts.values()):,} tasks")
    watching.measure_start(weir(), peer, len(queues), empty, bench.runs)
    ours = {command: weir(*command.split()[1:]) for command in COMMANDS}
    compare({**ours, PEER: peer}, bench.runs, check)
    _print_verdicts(json.loads(last_outputs[TASKS])["queues"])
    _measure_requests(weir(), api, len(queues), empty)


def _control(api: str, verb: str, path: str, body: Any = None) -> Any:
    answer = requests.request(verb, f"{api}/fake/{path}", json=body, timeout=60)
    if not answer.ok:
        raise Failure(f"The test server refused {verb} {path}: {answer.text}")
    return answer.json()


def _print_verdicts(rows: list[dict[str, Any]]) -> None:
    print(f"\n| Queues | Count | With tasks listed by `{TASKS}` | Verdicts |\n|---|---|---|---|")
    for kind in dict.fromkeys(tasks_queues.KINDS):
        own = [row for row in rows if tasks_queues.kind_of(row["name"]) == kind]
        listed = sum(row["listed"] is not None for row in own)
        print(f"| {kind} | {len(own):,} | {listed:,} | {watching.verdicts(own)} |")


def _measure_requests(command: Command, api: str, queues: int, empty: int) -> None:
    _control(api, "DELETE", CALLS)
    started = time.monotonic()
    with launched(command) as weir:
        watching.time_of_verdicts(weir, queues, empty)
        weir.watch(started + WATCH_SECONDS - time.monotonic())
        calls = Counter(call["method"] for call in _control(api, "GET", CALLS))
        tally = watching.tally(weir)
    limits = {
        "ListTasks": (calls["ListTasks"], LISTINGS_AT_FIRST + LISTINGS_PER_SECOND * WATCH_SECONDS),
        "All, against Google's quota": (
            calls.total(),
            LIST_REQUESTS_PER_MINUTE * WATCH_SECONDS // 60,
        ),
        # A look is paid for after it is sent, so the last one is left out.
        "All, with each queue's statistics as a request": (
            calls.total() + (calls["ListQueues"] - 1) * queues,
            BUDGET_PER_SECOND * WATCH_SECONDS,
        ),
    }
    print(f"\n| The console's requests in its first {WATCH_SECONDS} s | Sent | Budget |")
    print(f"|---|---|---|\n| ListQueues | {calls['ListQueues']:,} | |")
    for name, (sent, limit) in limits.items():
        print(f"| {name} | {sent:,} | {limit:,} |")
    is_within = all(sent <= limit for sent, limit in limits.values())
    print(f"\nThe console then shows: {tally}")
    print(f"Within the budget: {watching.yes_or_no(is_within)}", flush=True)
