"""A Flink session cluster in one JVM, and a control server that submits the tests' jobs to it."""

import os
from pathlib import Path

from harness import kafka
from harness.java import QUICK_START, jars, require_java
from harness.javac import compiled
from harness.process import LOOPBACK, Process, free_ports
from harness.services import Service

SUITE = "flink"

VERSION = "2.2.1"
MODULES = ("clients", "streaming-java", "connector-base")
ARTIFACTS = [
    *(f"org.apache.flink:flink-{module}:{VERSION}" for module in MODULES),
    "org.apache.flink:flink-connector-kafka:5.0.0-2.2",
    *kafka.LOGGING_ARTIFACTS,
]
SOURCES = Path(__file__).resolve().parents[1] / "flink"


def start(directory: Path) -> dict[str, str]:
    require_java()
    Service("kafka").up()
    brokers = (Service("kafka").environment() or {})["WEIR_TEST_KAFKA"]
    interval = os.environ.get("FLINK_METRICS_INTERVAL") or "1 s"
    return start_cluster(directory, brokers, interval, first_port=15200)


def start_cluster(
    directory: Path, brokers: str, metrics_interval: str, first_port: int
) -> dict[str, str]:
    libraries = f"{jars('flink', ARTIFACTS)}/*"
    classes = compiled("flink", SOURCES, libraries)
    rest_port, control_port = free_ports(2, first_port)
    savepoints, temporary = directory / "savepoints", directory / "tmp"
    savepoints.mkdir()
    temporary.mkdir()
    cluster = Process(directory / "cluster")
    settings = _settings(rest_port, metrics_interval)
    properties, logging = kafka.write_settings(cluster.directory, settings)
    cluster.start(
        [
            *("java", "-Xmx1g", *QUICK_START, f"-Dlog4j2.configurationFile={logging}"),
            # The process is killed, so it never removes what it has unpacked.
            f"-Djava.io.tmpdir={temporary}",
            *("-cp", f"{classes}:{libraries}", "Cluster", str(properties)),
            *(str(control_port), brokers, str(directory / "checkpoints")),
        ],
        control_port,
    )
    cluster.wait_until_listening()
    return {
        "WEIR_TEST_FLINK": f"http://{LOOPBACK}:{rest_port}",
        "WEIR_TEST_FLINK_CONTROL": f"http://{LOOPBACK}:{control_port}",
        "WEIR_TEST_FLINK_DIRECTORY": str(savepoints),
    }


def _settings(rest_port: int, metrics_interval: str) -> kafka.Settings:
    return {
        "rest.address": LOOPBACK,
        "rest.bind-address": LOOPBACK,
        "rest.bind-port": rest_port,
        "jobmanager.rpc.address": LOOPBACK,
        "jobmanager.bind-host": LOOPBACK,
        "taskmanager.host": LOOPBACK,
        "taskmanager.bind-host": LOOPBACK,
        # Flink's default is 10 s.
        "metrics.fetcher.update-interval": metrics_interval,
        "taskmanager.numberOfTaskSlots": 256,
        "taskmanager.memory.managed.size": "16m",
        "taskmanager.memory.network.min": "64m",
        "taskmanager.memory.network.max": "64m",
        # Small buffers fill at once, so a slow operator holds back its source within seconds.
        "taskmanager.memory.segment-size": "4kb",
    }
