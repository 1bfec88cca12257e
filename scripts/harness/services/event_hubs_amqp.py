"""A stand-in for the AMQP endpoint of Event Hubs, whose hubs are the `kafka` service's topics."""

import hashlib
import sys
import sysconfig
from pathlib import Path

from harness.process import LOOPBACK, Process, free_ports
from harness.services import Service
from harness.services.kafka import HUB_CONNECTION_STRING
from harness.system import (
    CHECKOUT,
    cached,
    install_packages,
    make_venv,
    require_programs,
    say,
)

REQUIREMENTS = ("confluent-kafka==2.16.2", "python-qpid-proton==0.40.0")


def start(directory: Path) -> dict[str, str]:
    python = _python()
    Service("kafka").up()
    brokers = (Service("kafka").environment() or {})["WEIR_TEST_KAFKA"]
    policy = dict(part.split("=", 1) for part in HUB_CONNECTION_STRING.split(";"))
    [port] = free_ports(1, 14680)
    log = directory / "receivers.jsonl"
    log.touch()
    process = Process(directory / "server")
    command = [
        *("env", f"PYTHONPATH={CHECKOUT / 'scripts'}", str(python), "-m", "harness.event_hubs"),
        *(f"--port={port}", f"--brokers={brokers}", f"--log={log}"),
        *(f"--key-name={policy['SharedAccessKeyName']}", f"--key={policy['SharedAccessKey']}"),
    ]
    process.start(command, port)
    process.wait_until_listening()
    return {
        "WEIR_TEST_EVENT_HUBS_AMQP": f"amqp://{LOOPBACK}:{port}",
        "WEIR_TEST_EVENT_HUBS_AMQP_LOG": str(log),
        "WEIR_TEST_EVENT_HUBS_KEY": policy["SharedAccessKey"],
    }


def _python() -> Path:
    """Proton is compiled from source, so it is kept apart from the tools that every script uses."""

    def install(directory: Path) -> None:
        require_programs({"cc": "gcc", "pkg-config": "pkg-config"})
        if not Path(sysconfig.get_path("include"), "Python.h").exists():
            install_packages("python3-dev")
        say("Installing Qpid Proton")
        make_venv(directory, *REQUIREMENTS)

    digest = hashlib.sha256(f"{REQUIREMENTS}{sys.version}".encode()).hexdigest()[:8]
    return cached(f"event-hubs-python-{digest}", install) / "bin" / "python"
