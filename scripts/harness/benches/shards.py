"""`weir lag` for a KCL application on many shards, beside the same calls made one by one."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from harness import Failure
from harness.benches import Bench, python_module
from harness.process import Process
from harness.services import aws, kinesis
from harness.system import run, say
from harness.timing import Command, compare

SHARDS = 200

OURS = "weir lag --json"
BOTO = "boto3, in a loop"
CLI = "aws, one call at a time"


def measure(bench: Bench) -> None:
    shards = bench.scaled(SHARDS)
    with _emulators() as variables:
        client: Command = python_module("shards_client", variables=variables)
        say(f"Creating {shards:,} shards and their leases")
        run(*client, "populate", str(shards))
        lag = ("lag", "app", "--stream", "orders", "--json", "--timeout", "60s")
        commands: dict[str, Command] = {
            OURS: ("env", *variables, *bench.command_on("kinesis://us-east-1", *lag)),
            BOTO: (*client, "boto3"),
            CLI: (*client, "cli"),
        }
        print(f"kinesis-local {kinesis.VERSION}, {shards:,} shards")
        compare(commands, bench.runs, partial(_check, shards))


@contextmanager
def _emulators() -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        try:
            addresses = aws.start(directory) | kinesis.start(directory)
            yield [
                f"AWS_ENDPOINT_URL={addresses['WEIR_TEST_AWS']}",
                f"AWS_ENDPOINT_URL_KINESIS={addresses['WEIR_TEST_KINESIS']}",
                *("AWS_ACCESS_KEY_ID=123456789012", "AWS_SECRET_ACCESS_KEY=test"),
                *("AWS_DEFAULT_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true"),
                f"AWS_CONFIG_FILE={os.devnull}",
            ]
        finally:
            for file in directory.glob("*/pid.json"):
                Process(file.parent).stop()


def _check(shards: int, outputs: Mapping[str, str]) -> None:
    """The peers print when each shard's oldest unread record arrived."""
    arrivals: dict[str, float] = json.loads(outputs[BOTO])
    if len(arrivals) != shards or json.loads(outputs[CLI]) != arrivals:
        raise Failure("boto3 and the AWS CLI disagree.")
    [application] = json.loads(outputs[OURS])["consumers"]
    # Each age and its arrival add up to the moment at which weir worked the ages out.
    moments = [p["age_seconds"] + arrivals[p["id"]] for p in application["partitions"]]
    if len(moments) != shards or max(moments) - min(moments) > 0.05:
        raise Failure("weir's ages differ from those that boto3 finds.")
