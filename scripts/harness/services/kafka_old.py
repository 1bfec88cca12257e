"""Two older Kafkas of one node each: 2.8 on ZooKeeper, and 3.9 on KRaft."""

from pathlib import Path

from harness import kafka
from harness.process import LOOPBACK, Process, free_ports

ON_ZOOKEEPER = "2.8.2"
ON_KRAFT = "3.9.1"
KRAFT_SETTINGS = ("node.id", "process.roles", "controller.")


def start(directory: Path) -> dict[str, str]:
    older_port, zookeeper_port, newer_port, controller_port = free_ports(4, first=19392)
    zookeeper = _start_zookeeper(directory / "zookeeper", zookeeper_port)
    settings = kafka.node_settings(1, {"PLAINTEXT": newer_port}, controller_port)
    newer = kafka.start_node(
        directory / ON_KRAFT, kafka.new_cluster_id(), settings, newer_port, version=ON_KRAFT
    )
    zookeeper.wait_until_listening()
    settings = kafka.node_settings(1, {"PLAINTEXT": older_port}, controller_port)
    settings = {
        **{key: value for key, value in settings.items() if not key.startswith(KRAFT_SETTINGS)},
        "broker.id": 1,
        "listeners": settings["advertised.listeners"],
        "zookeeper.connect": f"{LOOPBACK}:{zookeeper_port}",
    }
    older = kafka.start_node(
        directory / ON_ZOOKEEPER, None, settings, older_port, version=ON_ZOOKEEPER
    )
    for node in (newer, older):
        node.wait_until_listening()
    return {
        "WEIR_TEST_KAFKA_2": f"{LOOPBACK}:{older_port}",
        "WEIR_TEST_KAFKA_3": f"{LOOPBACK}:{newer_port}",
    }


def _start_zookeeper(directory: Path, port: int) -> Process:
    settings: kafka.Settings = {
        "dataDir": str(directory / "data"),
        "clientPort": port,
        "clientPortAddress": LOOPBACK,
        "admin.enableServer": "false",
        "forceSync": "no",
        "preAllocSize": 1024,
    }
    properties, _ = kafka.write_settings(directory, settings)
    arguments = ("org.apache.zookeeper.server.ZooKeeperServerMain", properties)
    process = Process(directory)
    command = kafka.java("-Dzookeeper.jmx.log4j.disable=true", *arguments, version=ON_ZOOKEEPER)
    process.start(command, port)
    return process
