"""Apache Kafka nodes and command-line tools, run from their jars."""

import base64
import uuid
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from harness.certificates import PRIVATE_HOSTS
from harness.java import QUICK_START, jars, require_java
from harness.process import LOOPBACK, Process
from harness.system import run

VERSION = "4.4.0"
LOGGING_ARTIFACTS = [
    f"org.apache.logging.log4j:log4j-{name}:2.26.1" for name in ("core", "slf4j-impl")
]

Settings = Mapping[str, str | int]

_LOGGING = """\
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %c{1} %m%n
rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
"""

_SMALL_AND_PROMPT: Settings = {
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 4,
    "log.index.size.max.bytes": 65536,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    # Leaders would otherwise move back five minutes after a fault, in the middle of another test.
    "auto.leader.rebalance.enable": "false",
    "offsets.topic.num.partitions": 6,
    "transaction.state.log.num.partitions": 2,
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.share.heartbeat.interval.ms": 500,
    "group.share.min.heartbeat.interval.ms": 500,
    "group.streams.heartbeat.interval.ms": 500,
    "group.streams.min.heartbeat.interval.ms": 500,
    "group.streams.initial.rebalance.delay.ms": 0,
    "share.coordinator.state.topic.num.partitions": 2,
}


@cache
def classpath(version: str = VERSION) -> str:
    """An older version comes without the tools."""
    require_java()
    artifacts = [f"org.apache.kafka:kafka_2.13:{version}"]
    if version == VERSION:
        artifacts += [f"org.apache.kafka:kafka-{name}:{version}" for name in ("tools", "streams")]
    return f"{jars('kafka', [*artifacts, *LOGGING_ARTIFACTS])}/*"


def java(
    *arguments: str | Path,
    heap: str = "256m",
    tuning: Sequence[str] = QUICK_START,
    version: str = VERSION,
) -> list[str]:
    return ["java", f"-Xmx{heap}", *tuning, "-cp", classpath(version), *map(str, arguments)]


def tool(name: str, address: str, *arguments: str) -> str:
    return run(*java(f"org.apache.kafka.tools.{name}", "--bootstrap-server", address, *arguments))


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")


def node_settings(
    node_id: int,
    listeners: Mapping[str, int],
    controller_port: int,
    replicas: int = 1,
    relay_port: int | None = None,
) -> Settings:
    """Node 1 is also the controller.

    A RELAYED listener is advertised at `relay_port`, and a PRIVATE one under a bastion's host name.
    """

    def listed(ports: Mapping[str, int], private_host: str = LOOPBACK) -> str:
        return ",".join(
            f"{name}://{private_host if name == 'PRIVATE' else LOOPBACK}:{port}"
            for name, port in ports.items()
        )

    controller = f",CONTROLLER://{LOOPBACK}:{controller_port}" if node_id == 1 else ""
    return {
        **_SMALL_AND_PROMPT,
        "node.id": node_id,
        "process.roles": "broker,controller" if controller else "broker",
        "controller.quorum.voters": f"1@{LOOPBACK}:{controller_port}",
        "controller.listener.names": "CONTROLLER",
        "listeners": listed(listeners) + controller,
        "advertised.listeners": listed(
            {**listeners, **({"RELAYED": relay_port} if relay_port else {})}, PRIVATE_HOSTS[0]
        ),
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,"
        "MTLS:SSL,RELAYED:PLAINTEXT,EXPIRING:SASL_PLAINTEXT,OAUTH:SASL_PLAINTEXT,"
        "SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL,PRIVATE:SASL_SSL",
        "offsets.topic.replication.factor": replicas,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": 1,
        "share.coordinator.state.topic.replication.factor": replicas,
        "share.coordinator.state.topic.min.isr": 1,
    }


def write_settings(directory: Path, settings: Settings) -> tuple[Path, Path]:
    """Returns the file of settings, and one for logging."""
    directory.mkdir(parents=True)
    properties = directory / "server.properties"
    properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    logging = directory / "log4j2.properties"
    logging.write_text(_LOGGING)
    return properties, logging


def start_node(
    directory: Path,
    cluster_id: str | None,
    settings: Settings,
    port: int,
    *,
    heap: str = "512m",
    tuning: Sequence[str] = QUICK_START,
    format_arguments: Sequence[str] = (),
    version: str = VERSION,
) -> Process:
    """Without a `cluster_id` the node gets one from ZooKeeper."""
    complete = {**settings, "log.dirs": str(directory / "data")}
    properties, logging = write_settings(directory, complete)
    if cluster_id:
        storage_tool = ("kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", properties)
        run(*java(*storage_tool, *format_arguments, version=version))
    node = Process(directory)
    arguments = (f"-Dlog4j2.configurationFile={logging}", "kafka.Kafka", properties)
    node.start(java(*arguments, heap=heap, tuning=tuning, version=version), port)
    return node
