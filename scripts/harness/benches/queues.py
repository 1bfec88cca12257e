"""Listing many RabbitMQ queues, and redriving one, beside plain HTTP and pika."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness import Failure
from harness.benches import Bench, python_module
from harness.process import LOOPBACK, Process, free_ports
from harness.services import rabbitmq
from harness.system import run, say
from harness.timing import Command, compare

QUEUES = 1000
MESSAGES = 20_000
VERSION = "4.2"

LISTING = "weir lag --all --json"
PLAIN = "GET /api/queues, in Python"


def measure(bench: Bench) -> None:
    ports = dict(zip(rabbitmq.PORTS, free_ports(len(rabbitmq.PORTS), 19600), strict=True))
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        try:
            rabbitmq.start_node(directory, VERSION, ports)[0].wait_until_listening()
            _measure(bench, directory, f"amqp://{LOOPBACK}:{ports['amqp']}", ports["http"])
        finally:
            for process in (VERSION, f"{VERSION}-epmd"):
                Process(directory / process).stop()


def _measure(bench: Bench, directory: Path, url: str, api_port: int) -> None:
    queues, messages = bench.scaled(QUEUES), bench.scaled(MESSAGES)
    api, config = f"http://{LOOPBACK}:{api_port}", directory / "config.toml"
    config.write_text(f'[connections.mq]\nurl = "{url}"\nmanagement_url = "{api}"\n')
    client = python_module("queues_client", url, api)

    def weir(*arguments: str) -> Command:
        return bench.command_on("mq", *arguments, config=config)

    def refill(_: Mapping[str, str]) -> None:
        if json.loads(run(*client, "refill", str(messages))) not in ([], [messages] * 2):
            raise Failure(f"A target was not given all {messages:,} messages.")

    def check_listing(outputs: Mapping[str, str]) -> None:
        ours = {row["name"] for row in json.loads(outputs[LISTING])["consumers"]}
        if len(ours) < queues or not ours <= set(outputs[PLAIN].split()):
            raise Failure("weir and the API list different queues.")

    print(f"RabbitMQ {VERSION}, {messages:,} persistent messages of 1 KB")
    refill({})
    redrives = {
        "weir dlq redrive": weir("dlq", "redrive", "weir-failed", "--execute"),
        "pika, one at a time": (*client, "redrive"),
    }
    compare(redrives, bench.runs, refill)
    say("Declaring the queues")
    run(*client, "declare", str(queues))
    print(f"\n{queues:,} queues")
    compare(
        {LISTING: weir(*LISTING.split()[1:]), PLAIN: (*client, "list")}, bench.runs, check_listing
    )
