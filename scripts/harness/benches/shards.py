"""`weir lag` for a KCL application on many shards, beside the same calls made one by one."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from harness import Failure
from harness.benches import Bench, python_module
from harness.benches.relay import Relay, http_requests, relay
from harness.process import Process, free_ports
from harness.services import aws, kinesis
from harness.system import run, say
from harness.timing import Command, compare

SHARDS = 200
ROUND_TRIP_SECONDS = 0.05

OURS = "weir lag --json"
BOTO = "boto3, in a loop"


def measure(bench: Bench) -> None:
    shards = bench.scaled(SHARDS)
    with _emulators() as (variables, proxies):
        client: Command = python_module("shards_client", variables=variables)
        say(f"Creating {shards:,} shards and their leases")
        run(*client, "populate", str(shards))
        for proxy in proxies:
            proxy.round_trip_seconds = ROUND_TRIP_SECONDS
        lag = ("lag", "app", "--stream", "orders", "--json", "--timeout", "60s")
        commands: dict[str, Command] = {
            OURS: ("env", *variables, *bench.command_on("kinesis://us-east-1", *lag)),
            BOTO: (*client, "arrivals"),
        }
        delay = f"{ROUND_TRIP_SECONDS * 1000:.0f} ms"
        print(f"kinesis-local {kinesis.VERSION}, {shards:,} shards, {delay} away")
        compare(commands, bench.runs, partial(_check, shards))


@contextmanager
def _emulators() -> Iterator[tuple[list[str], list[Relay]]]:
    """The variables that lead to them, through these proxies."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as cleanup:
        directory = Path(name)
        try:
            addresses = aws.start(directory) | kinesis.start(directory)
            urls = (addresses["WEIR_TEST_AWS"], addresses["WEIR_TEST_KINESIS"])
            proxies = [
                cleanup.enter_context(relay(port, int(url.rpartition(":")[2]), http_requests))
                for port, url in zip(free_ports(2, 14450), urls, strict=True)
            ]
            variables = [
                f"AWS_ENDPOINT_URL=http://{proxies[0].address}",
                f"AWS_ENDPOINT_URL_KINESIS=http://{proxies[1].address}",
                *("AWS_ACCESS_KEY_ID=123456789012", "AWS_SECRET_ACCESS_KEY=test"),
                *("AWS_DEFAULT_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true"),
                f"AWS_CONFIG_FILE={os.devnull}",
            ]
            yield variables, proxies
        finally:
            for file in directory.glob("*/pid.json"):
                Process(file.parent).stop()


def _check(shards: int, outputs: Mapping[str, str]) -> None:
    """The peer prints when each shard's oldest unread record arrived."""
    arrivals: dict[str, float] = json.loads(outputs[BOTO])
    if len(arrivals) != shards:
        raise Failure("boto3 did not find every shard.")
    [application] = json.loads(outputs[OURS])["consumers"]
    # Each age and its arrival add up to the moment at which weir worked the ages out.
    moments = [p["age_seconds"] + arrivals[p["id"]] for p in application["partitions"]]
    if len(moments) != shards or max(moments) - min(moments) > 0.05:
        raise Failure("weir's ages differ from those that boto3 finds.")
