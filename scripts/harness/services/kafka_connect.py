"""A Kafka Connect worker on the `kafka` service, with Debezium and Kafka's own connectors."""

import time
import urllib.request
import uuid
from contextlib import suppress
from pathlib import Path

from harness import Failure, kafka
from harness.java import QUICK_START, jars
from harness.process import LOOPBACK, PATIENCE_SECONDS, Process, free_ports
from harness.services import Service

# The file and mirror connectors load only in a worker of their own version.
VERSION = "4.3.1"
MODULES = ("runtime", "json", "transforms", "file", "mirror")
ARTIFACTS = [
    *(f"org.apache.kafka:connect-{module}:{VERSION}" for module in MODULES),
    "io.debezium:debezium-connector-postgres:3.7.1.Final",
    *kafka.LOGGING_ARTIFACTS,
]


def start(directory: Path) -> dict[str, str]:
    Service("kafka").up()
    brokers = (Service("kafka").environment() or {})["WEIR_TEST_KAFKA"]
    # Connectors of an earlier worker must not come back to life.
    _, url = start_worker(directory, brokers, f"connect-cluster-{uuid.uuid4().hex[:8]}")
    return {"WEIR_TEST_CONNECT": url}


def start_worker(directory: Path, brokers: str, group: str) -> tuple[Process, str]:
    """Also gives its URL."""
    [port] = free_ports(1, 14760)
    settings: dict[str, str | int] = {
        "bootstrap.servers": brokers,
        "group.id": group,
        "listeners": f"http://{LOOPBACK}:{port}",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "false",
        "offset.flush.interval.ms": 500,
        "offset.storage.partitions": 1,
        "status.storage.partitions": 1,
        "plugin.discovery": "service_load",
    }
    for store in ("config", "offset", "status"):
        settings[f"{store}.storage.topic"] = f"{group}-{store}"
        settings[f"{store}.storage.replication.factor"] = 1
    worker = Process(directory / "worker")
    properties, logging = kafka.write_settings(worker.directory, settings)
    worker.start(
        [
            *("java", "-Xmx512m", *QUICK_START, f"-Dlog4j2.configurationFile={logging}"),
            *("-cp", f"{jars('connect', ARTIFACTS)}/*"),
            *("org.apache.kafka.connect.cli.ConnectDistributed", str(properties)),
        ],
        port,
    )
    worker.wait_until_listening()
    url = f"http://{LOOPBACK}:{port}"
    _wait_until_healthy(url)
    return worker, url


def _wait_until_healthy(url: str) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError), opener.open(f"{url}/health", timeout=15):
            return
        time.sleep(0.2)
    raise Failure(f"Kafka Connect was not healthy within {PATIENCE_SECONDS} s.")
