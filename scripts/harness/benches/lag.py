"""`weir lag` on a cluster with many groups: beside its peers, with ages, and over a slow link."""

import json
import shutil
import statistics
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from harness import Failure, kafka
from harness.benches import Bench, lag_cluster
from harness.benches.lag_cluster import Sizes
from harness.benches.relay import Relay
from harness.system import cache_dir, run
from harness.timing import Command, compare, timed

ROUND_TRIP_SECONDS = 0.05
# A broker's compiler needs a good many requests before its speed settles.
WARMING_RUNS = 15

OURS = "weir lag --no-age --json"
WITH_AGES = "weir lag --json"
JAVA = "ConsumerGroupCommand --describe --all-groups"
GO = "kadm.Lag"

# Group, topic, partition, position, end and lag.
Rows = list[tuple[str, ...]]


def measure(bench: Bench) -> None:
    peer = build_go_peer()
    with bench.relayed_broker() as (address, relay):
        sizes = lag_cluster.populate(bench, address)
        print(f"\nKafka {kafka.VERSION}, {sizes.partitions:,} partitions, {sizes.groups:,} groups")
        commands: dict[str, Command] = {
            OURS: bench.command(address, *OURS.split()[1:]),
            GO: (peer, address),
            WITH_AGES: bench.command(address, *WITH_AGES.split()[1:]),
        }
        for _ in range(WARMING_RUNS):
            for command in commands.values():
                timed(command)
        # The heap and collector of Kafka's own launcher.
        commands[JAVA] = (
            *("java", "-Xmx256m", "-XX:+UseG1GC", "-cp", kafka.classpath()),
            "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
            *("--bootstrap-server", address, "--describe", "--all-groups"),
            *("--timeout", "120000"),
        )
        compare(commands, bench.runs, partial(_check, sizes))
        _measure_link(bench, relay, peer)


def build_go_peer() -> Path:
    if not shutil.which("go"):
        raise Failure("Install Go, then run this again.")
    binary = cache_dir() / "kadm-lag"
    run("go", "build", "-C", Path(__file__).with_name("kadm"), "-o", binary, ".")
    return binary


def _measure_link(bench: Bench, relay: Relay, peer: Path) -> None:
    commands = {name: bench.command(relay.address, *name.split()[1:]) for name in (OURS, WITH_AGES)}
    delay = f"{ROUND_TRIP_SECONDS * 1000:.0f} ms"
    print(f"\n| Through the proxy | Requests | Received | No delay | {delay} | Round trips more |")
    print("|---|---|---|---|---|---|")
    for name, command in {**commands, GO: (peer, relay.address)}.items():
        relay.requests = relay.answer_bytes = 0
        times: dict[float, list[float]] = {0: [], ROUND_TRIP_SECONDS: []}
        for _ in range(bench.runs):
            for relay.round_trip_seconds, seconds in times.items():
                seconds.append(timed(command).seconds)
        near, far = map(statistics.median, times.values())
        runs = len(times) * bench.runs
        print(
            f"| `{name}` | {relay.requests / runs:,.0f} | {relay.answer_bytes / runs / 1e6:.1f} MB "
            f"| {near:.2f} s | {far:.2f} s | {(far - near) / ROUND_TRIP_SECONDS:.0f} |",
            flush=True,
        )


def _check(sizes: Sizes, outputs: Mapping[str, str]) -> None:
    expected = _table_rows(outputs[JAVA])
    if len(expected) != sizes.positions:
        raise Failure(f"Kafka's tool lists {len(expected):,} positions of {sizes.positions:,}.")
    for name in (OURS, WITH_AGES, GO):
        found = (_table_rows if name == GO else _weir_rows)(outputs[name])
        if found != expected:
            examples = sorted(set(found) ^ set(expected))[:4]
            raise Failure(f"The rows of `{name}` differ from Kafka's, as in {examples}.")
    consumers = json.loads(outputs[WITH_AGES])["consumers"]
    aged = sum(bool(each["age_seconds"]) for row in consumers for each in row["partitions"])
    if aged != sizes.behind:
        raise Failure(f"weir gave {aged:,} ages for {sizes.behind:,} backlogs.")


def _weir_rows(output: str) -> Rows:
    return sorted(
        (
            row["name"],
            row["stream"],
            *(str(p[key]) for key in ("id", "position", "end", "messages")),
        )
        for row in json.loads(output)["consumers"]
        for p in row["partitions"]
    )


def _table_rows(output: str) -> Rows:
    rows = (tuple(line.split()[:6]) for line in output.splitlines())
    return sorted(row for row in rows if row and row[0].startswith("group-"))
