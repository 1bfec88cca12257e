"""How `weir lag` grows with the number of groups, under its default settings."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from harness import Failure
from harness.benches import Bench, lag, lag_cluster
from harness.system import say
from harness.timing import Command, compare

GROUPS = (2_000, 20_000)
TOPIC = "orders"
ENDS = [100, 100]


def measure(bench: Bench) -> None:
    peer = lag.build_go_peer()
    commands: dict[str, Command] = {}
    counts: dict[str, int] = {}
    with ExitStack() as brokers:
        for count in map(bench.scaled, GROUPS):
            address = brokers.enter_context(bench.broker())
            _populate(address, count)
            for line in ("lag --all --json", "lag --all --json --no-age"):
                name = f"{count:,} groups: weir {line}"
                commands[name], counts[name] = bench.command(address, *line.split()), count
            commands[f"{count:,} groups: {lag.GO}"] = (peer, address)
        compare(commands, bench.runs, partial(_check, counts))


def _position(group: int) -> int:
    return group % min(ENDS)


def _populate(address: str, count: int) -> None:
    say(f"Creating {count:,} groups")
    admin = lag_cluster.admin_client(address)
    lag_cluster.create(admin, [TOPIC], len(ENDS))
    lag_cluster.write(address, {TOPIC: ENDS})

    def commit(group: int) -> None:
        positions = ((TOPIC, partition, _position(group)) for partition in range(len(ENDS)))
        lag_cluster.commit(admin, f"group-{group}", positions)

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(commit, range(count)))


def _check(counts: Mapping[str, int], outputs: Mapping[str, str]) -> None:
    for name, count in counts.items():
        rows = json.loads(outputs[name])["consumers"]
        found = {row["name"]: row["messages"] for row in rows if row["kind"] == "group"}
        expected = {f"group-{n}": sum(end - _position(n) for end in ENDS) for n in range(count)}
        if found != expected:
            raise Failure(f"The backlogs of `{name}` are not those that were committed.")
