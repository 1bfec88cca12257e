"""The console on a large cluster: its start, what it costs when left open, and its keys."""

import os
import statistics
import time
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from harness.benches import Bench, lag_cluster
from harness.benches.relay import Relay
from harness.screens.console import Console, console
from harness.system import say
from harness.timing import Command

SIZE = (160, 48)
SETTLING_SECONDS = 20
IDLE_SECONDS = 90

# Each group has a commit on each topic, and each such pair is a row.
ROW_TOPICS = 1000
ROW_GROUPS = 100
KEY_GAP_SECONDS = 0.04

ENTER, PAGE_DOWN, PAGE_UP, BACKSPACE = "\r", "\x1b[6~", "\x1b[5~", "\x7f"
# Each key changes the tabs' line, the headings or the last line, and each list ends as it began.
KEYS = {
    "moving": [*"jjjjjkkjjjjj", *[PAGE_DOWN] * 5, PAGE_UP, *"Gkkkg"] * 3,
    "filtering": [*"/topic-77", *[BACKSPACE] * 8, ENTER],
    "sorting": [*">>>>><<<<<"],
    "changing screen": [*"23131"],
    "the command bar": [*":triage", ENTER],
}


def measure(bench: Bench) -> None:
    with bench.relayed_broker() as (address, relay):
        sizes = lag_cluster.populate(bench, address)
        print(f"\nThe console on {sizes.partitions:,} partitions and {sizes.groups:,} groups\n")
        _measure_start(bench, address, sizes.groups)
        _measure_idling(bench, relay)
    with bench.broker() as address:
        rows = _populate_rows(bench, address)
        print(f"\nThe console with {rows:,} rows\n")
        _measure_keys(bench, address, rows)


def opened(bench: Bench, address: str) -> AbstractContextManager[Console]:
    return launched(bench.command(address))


def launched(command: Command) -> AbstractContextManager[Console]:
    return console([str(part) for part in command], {**os.environ, "TERM": "xterm-256color"}, *SIZE)


def resident_megabytes(pid: int, field: str = "VmRSS") -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _time_of(weir: Console, text: str) -> float:
    return weir.time_of(text, lambda: any(text in weir.line(row) for row in range(1, 6)))


def _measure_start(bench: Bench, address: str, groups: int) -> None:
    frames, verdicts = [], []
    # The first only warms the broker.
    for _ in range(1 + bench.runs):
        started = time.perf_counter()
        with opened(bench, address) as weir:
            frames.append(_time_of(weir, "1 Triage") - started)
            verdicts.append(_time_of(weir, f"1/{groups}") - started)
    print(f"| From launch to | Median of {bench.runs} | Range |\n|---|---|---|")
    for name, (_, *times) in {"the first frame": frames, "the first verdicts": verdicts}.items():
        low, median, high = (f(times) * 1000 for f in (min, statistics.median, max))
        print(f"| {name} | {median:.0f} ms | {low:.0f} to {high:.0f} ms |", flush=True)


def _measure_idling(bench: Bench, relay: Relay) -> None:
    with opened(bench, relay.address) as weir:
        weir.watch(SETTLING_SECONDS)
        cpu, requests, received = cpu_seconds(weir.pid), relay.requests, relay.answer_bytes
        weir.watch(IDLE_SECONDS)
        weir.wait_for(" ok ")
        print(f"\n| Left open for {IDLE_SECONDS} s | |\n|---|---|")
        print(f"| Share of a core | {(cpu_seconds(weir.pid) - cpu) / IDLE_SECONDS:.1%} |")
        print(f"| Peak resident memory | {resident_megabytes(weir.pid, 'VmHWM'):.0f} MB |")
        print(f"| Requests a second | {(relay.requests - requests) / IDLE_SECONDS:.0f} |")
        kilobytes = (relay.answer_bytes - received) / IDLE_SECONDS / 1000
        print(f"| Received a second | {kilobytes:.0f} KB |", flush=True)


def _populate_rows(bench: Bench, address: str) -> int:
    topics = [f"topic-{number}" for number in range(bench.scaled(ROW_TOPICS))]
    say(f"Creating {len(topics):,} topics and {ROW_GROUPS} groups")
    admin = lag_cluster.admin_client(address)
    lag_cluster.create(admin, topics, 1)
    lag_cluster.write(address, {topic: [3] for topic in topics})
    for group in range(ROW_GROUPS):
        positions = ((topic, 0, (group + n) % 4) for n, topic in enumerate(topics))
        lag_cluster.commit(admin, f"group-{group}", positions)
    return len(topics) * ROW_GROUPS


def _measure_keys(bench: Bench, address: str, rows: int) -> None:
    frames: dict[str, list[float]] = {kind: [] for kind in KEYS}
    outcomes: dict[str, list[float]] = {kind: [] for kind in KEYS}
    with opened(bench, address) as weir:
        _time_of(weir, f"1/{rows}")
        for _ in range(2 * bench.runs):
            for kind, keys in KEYS.items():
                for frame, outcome in map(partial(_time_key, weir), keys):
                    frames[kind].append(frame)
                    outcomes[kind].append(outcome)
        megabytes = resident_megabytes(weir.pid, "VmHWM")
    print("| Keys | Pressed | To a frame, median | p99 | To the finished list, median | p99 |")
    print("|---|---|---|---|---|---|")
    for times in (frames, outcomes):
        times["all"] = [each for kept in times.values() for each in kept]
    for kind, kept in frames.items():
        print(f"| {kind} | {len(kept):,} | {_spread(kept)} | {_spread(outcomes[kind])} |")
    print(f"\nPeak resident memory: {megabytes:.0f} MB", flush=True)


def _spread(times: list[float]) -> str:
    slow = statistics.quantiles(times, n=100, method="inclusive")[-1]
    return f"{statistics.median(times) * 1000:.1f} ms | {slow * 1000:.1f} ms"


def _time_key(weir: Console, key: str) -> tuple[float, float]:
    """The seconds until the screen answers, and until its list is filtered and sorted."""

    def state() -> list[str]:
        return [weir.line(row) for row in (1, 2, 5, -1)]

    def is_arranged() -> bool:
        return "arranging" not in weir.line(1)

    weir.watch(KEY_GAP_SECONDS)
    before, pressed = state(), time.perf_counter()
    weir.press(key)
    frame = weir.time_of(f"an answer to {key!r}", lambda: state() != before)
    outcome = frame if is_arranged() else weir.time_of("the whole list", is_arranged)
    return frame - pressed, outcome - pressed
