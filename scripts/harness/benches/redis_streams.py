"""Lag of many Redis streams among many keys, beside a loop in redis-py."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness import Failure
from harness.benches import Bench, python_module
from harness.process import Process
from harness.services import redis
from harness.system import run
from harness.timing import compare

STREAMS = 1000
KEYS = 100_000

OURS = "weir lag --all --json"
PEER = "redis-py, in a loop"


def measure(bench: Bench) -> None:
    streams, keys = bench.scaled(STREAMS), bench.scaled(KEYS)

    def check(outputs: Mapping[str, str]) -> None:
        ours = {row["stream"]: row["messages"] for row in json.loads(outputs[OURS])["consumers"]}
        if len(ours) != streams or ours != json.loads(outputs[PEER]):
            raise Failure("weir and redis-py give different backlogs.")

    with tempfile.TemporaryDirectory() as name:
        try:
            url = redis.start(Path(name))["WEIR_TEST_REDIS"]
            client = python_module("redis_client", url)
            run(*client, "populate", str(streams), str(keys))
            print(f"{streams:,} streams among {keys:,} keys")
            commands = {OURS: bench.command_on(url, *OURS.split()[1:]), PEER: (*client, "lag")}
            compare(commands, bench.runs, check)
        finally:
            Process(Path(name) / "server").stop()
