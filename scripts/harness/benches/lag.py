"""`weir lag --no-age` beside Kafka's ConsumerGroupCommand, on a cluster with many groups."""

import json
import subprocess
from collections.abc import Mapping
from functools import partial

from harness import Failure, kafka
from harness.benches import Bench
from harness.system import CHECKOUT, say
from harness.timing import Command, compare
from harness.toolchain import python_tools

TOPICS = 500
PARTITIONS_PER_TOPIC = 20
GROUPS_PER_TOPIC = 2

OURS = "weir lag --no-age --json"
THEIRS = "ConsumerGroupCommand --describe --all-groups"

# Group, topic, partition, position, end and lag.
Rows = list[tuple[str, ...]]


def measure(bench: Bench) -> None:
    topics = bench.scaled(TOPICS)
    partitions, groups = topics * PARTITIONS_PER_TOPIC, topics * GROUPS_PER_TOPIC
    with bench.broker() as address:
        say(f"Creating {partitions:,} partitions and {groups:,} groups")
        _populate(address, topics)
        commands: dict[str, Command] = {
            OURS: bench.command(address, "lag", "--no-age", "--json"),
            # The heap and collector of Kafka's own launcher.
            THEIRS: (
                *("java", "-Xmx256m", "-XX:+UseG1GC", "-cp", kafka.classpath()),
                "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
                *("--bootstrap-server", address, "--describe", "--all-groups"),
                *("--timeout", "120000"),
            ),
        }
        print(f"Kafka {kafka.VERSION}, {partitions:,} partitions, {groups:,} groups")
        compare(commands, bench.runs, partial(_check, groups * PARTITIONS_PER_TOPIC))


def _populate(address: str, topics: int) -> None:
    # The Kafka client lives in the tools' own environment.
    script = [str(python_tools() / "python"), "-m", "harness.benches.lag_cluster", address]
    sizes = map(str, (topics, PARTITIONS_PER_TOPIC, GROUPS_PER_TOPIC))
    if subprocess.run([*script, *sizes], cwd=CHECKOUT / "scripts", check=False).returncode != 0:
        raise Failure("The cluster could not be filled.")


def _check(positions: int, outputs: Mapping[str, str]) -> None:
    ours, theirs = _weir_rows(outputs[OURS]), _kafka_rows(outputs[THEIRS])
    if len(theirs) != positions:
        raise Failure(f"Kafka's tool lists {len(theirs):,} positions of {positions:,}.")
    if ours != theirs:
        examples = sorted(set(ours) ^ set(theirs))[:4]
        raise Failure(f"weir's {len(ours):,} rows differ from Kafka's, as in {examples}.")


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


def _kafka_rows(output: str) -> Rows:
    rows = (tuple(line.split()[:6]) for line in output.splitlines())
    return sorted(row for row in rows if row and row[0].startswith("group-"))
