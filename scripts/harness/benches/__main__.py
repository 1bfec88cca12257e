"""Times a release build of weir beside other tools, on a broker started for the purpose."""

import argparse
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from harness.benches import (
    Bench,
    avro,
    causes,
    console,
    flink,
    groups,
    lag,
    memory,
    pubsub,
    queues,
    read,
    redis_streams,
    replay,
    shards,
    soak,
    tasks,
    trace,
)
from harness.system import exit_with
from harness.toolchain import build_weir

BENCHES: dict[str, Callable[[Bench], None]] = {
    "lag": lag.measure,
    "console": console.measure,
    "read": read.measure,
    "replay": replay.measure,
    "avro": avro.measure,
    "trace": trace.measure,
    "causes": causes.measure,
    "groups": groups.measure,
    "memory": memory.measure,
    "shards": shards.measure,
    "pubsub": pubsub.measure,
    "redis": redis_streams.measure,
    "rabbitmq": queues.measure,
    "flink": flink.measure,
    "tasks": tasks.measure,
    "soak": soak.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHES)} (the first four)"
    )
    parser.add_argument("--runs", type=int, default=5, help="timed runs of each command (5)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of data")
    parser.add_argument("--minutes", type=int, default=60, help="how long soak runs (60)")
    parser.add_argument("--weir", type=Path, metavar="FILE", help="this binary; nothing is built")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHES):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be above zero")
    if arguments.weir and not arguments.weir.is_file():
        parser.error(f"{arguments.weir} is not a file")
    # Leaving by an exception lets the broker be stopped.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    weir = arguments.weir.resolve() if arguments.weir else build_weir("release")
    for name in arguments.names or list(BENCHES)[:4]:
        BENCHES[name](Bench(weir, arguments.runs, arguments.scale, arguments.minutes))


if __name__ == "__main__":
    exit_with(main)
