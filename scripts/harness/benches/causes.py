"""How soon the console has the causes of twenty incidents on a large cluster, and at what cost."""

import os
import random
import re
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from harness.benches import Bench, lag_cluster
from harness.benches.console import SIZE
from harness.benches.relay import Relay
from harness.drills import incidents
from harness.drills.cluster import Cluster
from harness.drills.grading import history_cost
from harness.drills.stage import SHORT, Stage
from harness.screens.console import Console, console
from harness.system import say

# Each is staged this many times, and Triage says this of it.
COPIES = 4
DRILLS = {
    incidents.producer_spike: "writes rose",
    incidents.consumer_slowed: "reading fell",
    incidents.consumer_hung: "commits nothing",
    incidents.poison_message: "undecodable record",
    incidents.slow_member: "reads only",
}
CONFIG = """
[health]
max_disk_percent = 100
max_age = "1d"
stall_after_over_budget = "10s"
[[budgets]]
consumer = "drill-*"
max_age = "20s"
"""


def measure(bench: Bench) -> None:
    with ExitStack() as cleanup:
        address, relay = cleanup.enter_context(bench.relayed_broker())
        sizes = lag_cluster.populate(bench, address)
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        cluster = Cluster(folder, address, address, {}, lag_cluster.admin_client(address))
        drills = {f"drill-{n:02}": drill for n, drill in enumerate([*DRILLS] * COPIES)}
        is_over, started = threading.Event(), time.time()
        pool = cleanup.enter_context(ThreadPoolExecutor(128))
        stages = [
            Stage(name, cluster, SHORT, random.Random(name), started, is_over, None)
            for name in drills
        ]
        cleanup.callback(lambda: [pool.submit(it.stop) for stage in stages for it in stage.clients])
        cleanup.callback(is_over.set)
        say(f"Staging {len(stages)} incidents")
        list(pool.map(lambda stage: drills[stage.name](stage), stages))
        time.sleep(SHORT.incident)

        (folder / "config.toml").write_text(CONFIG)
        causes = {name: DRILLS[drill] for name, drill in drills.items()}
        runs = [_launch(bench, relay, folder, causes) for _ in range(bench.runs)]
    print(f"\n{len(causes)} incidents among {sizes.groups:,} groups, with an empty cache\n")
    print(f"| Until all have their causes | Median of {bench.runs} | Range |\n|---|---|---|")
    for title in runs[0]:
        low, median, high = (f([run[title] for run in runs]) for f in (min, statistics.median, max))
        print(f"| {title} | {median:,.1f} | {low:,.1f} to {high:,.1f} |")


def _launch(bench: Bench, relay: Relay, folder: Path, causes: dict[str, str]) -> dict[str, float]:
    def has_every_cause(weir: Console) -> bool:
        screen = "\n".join(weir.line(row) for row in range(len(causes) + 6))
        return all(
            re.search(rf"{name} .*\d:\d\d .*{cause}", screen) for name, cause in causes.items()
        )

    log = folder / "weir.log"
    log.unlink(missing_ok=True)
    command = bench.command_on(
        f"kafka://{relay.address}", "--log-file", str(log), config=folder / "config.toml"
    )
    relay.requests = relay.answer_bytes = 0
    started = time.perf_counter()
    with console(
        [str(part) for part in command], {**os.environ, "TERM": "xterm-256color"}, *SIZE
    ) as weir:
        seconds = weir.time_of("every cause", lambda: has_every_cause(weir)) - started
        requests, size = history_cost(log.read_text())
        return {
            "Seconds": seconds,
            "Requests": relay.requests,
            "Requests for history": requests,
            "MB received": relay.answer_bytes / 1e6,
            "MB of commits and records for causes": size / 1e6,
        }
