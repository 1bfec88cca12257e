"""Three Kafka brokers for fault tests. Node 1 is the only controller, so break 2 or 3."""

import time
from pathlib import Path

from harness import Failure, kafka
from harness.process import LOOPBACK, PATIENCE_SECONDS, free_ports


def start(directory: Path) -> dict[str, str]:
    *ports, controller_port = free_ports(4, first=19292)
    cluster_id = kafka.new_cluster_id()
    nodes = [
        kafka.start_node(
            directory / str(node_id),
            cluster_id,
            kafka.node_settings(node_id, {"PLAINTEXT": port}, controller_port, replicas=3),
            port,
            heap="384m",
        )
        for node_id, port in enumerate(ports, start=1)
    ]
    for node in nodes:
        node.wait_until_listening()
    addresses = [f"{LOOPBACK}:{port}" for port in ports]
    _wait_until_all_have_joined(addresses)
    return {"WEIR_TEST_KAFKA_TRIO": ",".join(addresses)}


def _wait_until_all_have_joined(addresses: list[str]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        listing = kafka.tool("BrokerApiVersionsCommand", addresses[0])
        if all(address in listing for address in addresses):
            return
    raise Failure("The three brokers started but did not form a cluster.")
