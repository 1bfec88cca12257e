"""Listing many subscriptions, and copying a topic, beside Google's Python client."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from harness import Failure
from harness.benches import Bench, python_module
from harness.process import Process
from harness.services import pubsub
from harness.system import run, say
from harness.timing import Command, compare

SUBSCRIPTIONS = 1000
MESSAGES = 50_000

PEER = "Google's Python client"


def measure(bench: Bench) -> None:
    subscriptions, messages = bench.scaled(SUBSCRIPTIONS), bench.scaled(MESSAGES)
    with _emulator() as variable:
        client = python_module("pubsub_client", variables=[variable])

        def weir(project: str, *arguments: str) -> Command:
            return ("env", variable, *bench.command_on(f"pubsub://{project}", *arguments))

        def check_listing(outputs: Mapping[str, str]) -> None:
            streams = json.loads(outputs["weir streams --json"])["streams"]
            ours = sorted(name for stream in streams for name in stream["consumers"])
            if len(ours) != subscriptions or ours != sorted(outputs[PEER].split()):
                raise Failure("weir and Google's client list different subscriptions.")

        def check_copies(_: Mapping[str, str]) -> None:
            for target in ("copy-weir", "copy-peer"):
                if (found := int(run(*client, "drain", target))) != messages:
                    raise Failure(f"{target} was given {found:,} messages, and not {messages:,}.")

        say("Filling the emulator")
        run(*client, "populate", str(subscriptions), str(messages))
        print(f"{pubsub.jar().name}, {subscriptions:,} subscriptions")
        listing = {
            "weir streams --json": weir("many", "streams", "--json"),
            PEER: (*client, "list"),
        }
        compare(listing, bench.runs, check_listing)
        print(f"\n{messages:,} messages of 1 KB")
        replay = ("replay", "orders", "--into", "copy-weir", "--no-provenance", "--execute")
        copies = {"weir replay": weir("shop", *replay), PEER: (*client, "copy", "copy-peer")}
        compare(copies, bench.runs, check_copies)


@contextmanager
def _emulator() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name:
        try:
            address = pubsub.start(Path(name), ("-Xmx4g",))["WEIR_TEST_PUBSUB"]
            yield f"PUBSUB_EMULATOR_HOST={address}"
        finally:
            Process(Path(name) / "emulator").stop()
