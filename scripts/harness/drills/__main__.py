"""Stages incidents and healthy look-alikes on real brokers, and only then asks weir about them."""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Failure
from harness.drills import incidents, look_alikes
from harness.drills.cluster import PASSWORD, USER, Cluster, cluster
from harness.drills.grading import grade, history_cost, table
from harness.drills.stage import FULL, SHORT, Stage, Timetable
from harness.services.kafka_connect import start_worker
from harness.system import exit_with, say
from harness.toolchain import build_weir

DRILLS = {drill.__name__.replace("_", "-"): drill for drill in (*incidents.ALL, *look_alikes.ALL)}


@dataclass(frozen=True)
class Look:
    """One run of `weir why`, with an empty cache."""

    title: str
    sees_offsets: bool
    arguments: tuple[str, ...] = ()


def _config(brokers: Cluster, timetable: Timetable, connect: str | None, look: Look) -> str:
    address = brokers.address if look.sees_offsets else brokers.sasl_address
    login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
    login |= {"sasl.username": USER, "sasl.password": PASSWORD}
    lines = ["[connections.drills]", f'url = "kafka://{address}"']
    if not look.sees_offsets:
        lines += ["[connections.drills.properties]"]
        lines += [f'"{key}" = "{value}"' for key, value in login.items()]
    if connect:
        lines += ["[connections.connect]", f'url = "{connect.replace("http", "connect")}"']
    return "\n".join([*lines, "[health]", "max_disk_percent = 100", timetable.health, ""])


def _ask(weir: Path, home: Path, config: str, look: Look) -> tuple[list[dict[str, Any]], str]:
    """The incidents, and a sentence on what they cost."""
    home.mkdir()
    (home / "config.toml").write_text(config)
    log = home / "weir.log"
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "WEIR_LOG_FILE": str(log)}
    command = [str(weir), "why", "--json", "--config", str(home / "config.toml"), *look.arguments]
    started = time.monotonic()
    answer = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    took = time.monotonic() - started
    # A broker that is down makes the answer partial.
    if answer.returncode not in (0, 3):
        raise Failure(f"weir why ended with {answer.returncode}:\n{answer.stderr}")
    requests, size = history_cost(log.read_text())
    cost = f"{took:.1f} s, with {requests:,} requests and {size / 1e6:.1f} MB for history"
    return json.loads(answer.stdout)["incidents"], f"{look.title}: {cost}."


def _report(
    stages: list[Stage], looks: list[Look], answers: list[list[dict[str, Any]]], is_busy: bool
) -> bool:
    """With the whole history it must be right. With less it may say less, but nothing false."""
    rows, passed = [["CONSUMER", "STAGED", *(look.title.upper() for look in looks)]], True
    for expected in (each for stage in stages for each in stage.expectations):
        grades = [grade(expected, answer) for answer in answers]
        cells = [it.named + ("" if it.mark == "right" else f" ({it.mark})") for it in grades]
        rows.append([expected.consumer, expected.cause or "healthy", *cells])
        if any(it.mark == "WRONG" for it in grades) or (grades[0].mark != "right" and not is_busy):
            passed = False
            named = [
                it
                for answer in answers
                for it in answer
                if f'"{expected.consumer}"' in json.dumps(it["consumers"])
            ]
            say(json.dumps(named, indent=1))
    print(table(rows))
    return passed


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/drills", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(DRILLS)} (all)")
    parser.add_argument("--seed", type=int, default=random.randrange(10_000), help="(at random)")
    parser.add_argument(
        "--short",
        action="store_true",
        help="one minute in place of ten, with weir's limits to match, and no Connect",
    )
    parser.add_argument("--busy", action="store_true", help="on a busy, compacted offsets topic")
    parser.add_argument(
        "--linger",
        type=float,
        default=0,
        metavar="SECONDS",
        help="keep it all going afterwards, to look at",
    )
    parser.add_argument("--weir", type=Path, metavar="FILE", help="this binary; nothing is built")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(DRILLS):
        parser.error(f"there is no drill {', '.join(sorted(unknown))}")
    return arguments


def main() -> None:
    arguments = _arguments()
    # Leaving by an exception lets the brokers be stopped.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    weir = arguments.weir.resolve() if arguments.weir else build_weir("debug")
    timetable, seed = SHORT if arguments.short else FULL, arguments.seed
    names = arguments.names or [it for it in DRILLS if it != "upstream" or not arguments.short]
    drills = {name: DRILLS[name] for name in names} | (
        {"noise": look_alikes.noise} if arguments.busy else {}
    )
    looks = [Look("named", True), Look("offsets hidden", False)]
    if not arguments.short:
        looks.append(Look("hidden, watched 30 s", False, ("--for", "30s")))
    compacted_after = random.Random(seed).uniform(0.3, 0.9) * timetable.incident
    with ExitStack() as cleanup:
        brokers = cleanup.enter_context(cluster(compacted_after if arguments.busy else None))
        connect = None
        if "upstream" in drills:
            # Left to itself, Connect would put its topics on the brokers that are killed too.
            for store in ("config", "offset", "status"):
                brokers.create(f"connect-{store}", [[1]], cleanup_policy="compact")
            worker, connect = start_worker(brokers.directory, brokers.address, "connect")
            cleanup.callback(worker.stop)
        is_over, started = threading.Event(), time.time()
        stages = [
            Stage(
                name, brokers, timetable, random.Random(f"{seed} {name}"), started, is_over, connect
            )
            for name in drills
        ]
        pool = cleanup.enter_context(ThreadPoolExecutor(128))
        cleanup.callback(lambda: [pool.submit(it.stop) for stage in stages for it in stage.clients])
        cleanup.callback(is_over.set)
        running = [pool.submit(drills[stage.name], stage) for stage in stages]
        say(f"Seed {seed}: calm for {timetable.calm} s, then trouble for {timetable.incident} s")
        while time.time() < stages[0].ends:
            time.sleep(0.2)
            for drill in running:
                if drill.done():
                    drill.result()
        if idle := [
            stage.name for stage in stages if not stage.expectations and stage.name in DRILLS
        ]:
            raise Failure(f"These drills have not got under way: {', '.join(idle)}")
        homes = [brokers.directory / f"look-{number}" for number in range(len(looks))]
        configs = [_config(brokers, timetable, connect, look) for look in looks]
        answers, costs = zip(
            *pool.map(_ask, [weir] * len(looks), homes, configs, looks), strict=True
        )
        passed = _report(stages, looks, list(answers), arguments.busy)
        print(*costs, sep="\n", flush=True)
        if arguments.linger:
            say(f"Look with: {weir} --config {homes[0] / 'config.toml'}")
            time.sleep(arguments.linger)
    if not passed:
        raise Failure(f"Some drills have failed. --seed {seed} stages them again.")


if __name__ == "__main__":
    exit_with(main)
