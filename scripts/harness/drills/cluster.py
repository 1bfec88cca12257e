"""Three brokers of the drills' own. All lives on the first, so the others can be killed."""

import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from harness import Failure, kafka
from harness.process import LOOPBACK, PATIENCE_SECONDS, Process, free_ports
from harness.system import cache_dir, say

OFFSETS_TOPIC = "__consumer_offsets"
# This user may do all but see the offsets topic, as on Confluent Cloud.
USER, PASSWORD = "watcher", "watcher-s3cret"
LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule"


@dataclass(frozen=True)
class Cluster:
    directory: Path
    address: str
    sasl_address: str
    nodes: Mapping[int, Process]
    admin: AdminClient

    def create(self, name: str, replicas: Sequence[Sequence[int]], **config: str) -> None:
        settings = {key.replace("_", "."): value for key, value in config.items()}
        assignment = [list(ids) for ids in replicas]
        topic = NewTopic(name, len(replicas), replica_assignment=assignment, config=settings)
        self.admin.create_topics([topic])[name].result()
        # With KIP-848, a member that comes before its broker knows the topic may get nothing.
        while self.admin.list_topics(name, PATIENCE_SECONDS).topics[name].error:
            time.sleep(0.1)
        time.sleep(1)


def _settings(node: int, plain: int, sasl: int, controller: int) -> kafka.Settings:
    listeners = {"PLAINTEXT": plain, "SASL_PLAINTEXT": sasl}
    return {
        **kafka.node_settings(node, listeners, controller),
        "offsets.topic.num.partitions": 2,
        "transaction.state.log.num.partitions": 1,
        "log.cleaner.backoff.ms": 1000,
        "log.initial.task.delay.ms": 1000,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
            f'{LOGIN} required user_{USER}="{PASSWORD}";'
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }


def _hide_the_offsets_topic(admin: AdminClient) -> None:
    def binding(kind: ResourceType, name: str, permission: AclPermissionType) -> AclBinding:
        pattern, operation = ResourcePatternType.LITERAL, AclOperation.ALL
        return AclBinding(kind, name, pattern, f"User:{USER}", "*", operation, permission)

    allow, deny = AclPermissionType.ALLOW, AclPermissionType.DENY
    kinds = (ResourceType.TOPIC, ResourceType.GROUP, ResourceType.TRANSACTIONAL_ID)
    bindings = [
        *(binding(kind, "*", allow) for kind in kinds),
        binding(ResourceType.BROKER, "kafka-cluster", allow),
        binding(ResourceType.TOPIC, OFFSETS_TOPIC, deny),
    ]
    for created in admin.create_acls(bindings).values():
        created.result()


@contextmanager
def cluster(compacted_after: float | None) -> Iterator[Cluster]:
    """Commits that are older than `compacted_after` seconds may be compacted away."""
    say("Starting three brokers")
    controller, *ports = free_ports(7, first=19592)
    cluster_id = kafka.new_cluster_id()
    kafka.classpath()
    cache_dir().mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        folder = tempfile.TemporaryDirectory(prefix="drills-", dir=cache_dir())
        directory = Path(cleanup.enter_context(folder))

        def start(node: int) -> Process:
            plain, sasl = ports[2 * node - 2 : 2 * node]
            settings, heap = _settings(node, plain, sasl, controller), "256m" if node > 1 else "1g"
            process = kafka.start_node(
                directory / str(node), cluster_id, settings, plain, heap=heap
            )
            cleanup.callback(process.stop)
            return process

        with ThreadPoolExecutor() as pool:
            nodes = dict(zip((1, 2, 3), pool.map(start, (1, 2, 3)), strict=True))
        for process in nodes.values():
            process.wait_until_listening()
        address = f"{LOOPBACK}:{ports[0]}"
        admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(admin.list_topics(timeout=PATIENCE_SECONDS).brokers) < len(nodes):
            if time.monotonic() > deadline:
                raise Failure("The three brokers started but did not form a cluster.")
            time.sleep(0.2)
        started = Cluster(directory, address, f"{LOOPBACK}:{ports[1]}", nodes, admin)
        rolling = {"segment_ms": str(int(compacted_after * 1000))} if compacted_after else {}
        started.create(OFFSETS_TOPIC, [[1]] * 2, cleanup_policy="compact", **rolling)
        started.create("__transaction_state", [[1]], cleanup_policy="compact")
        _hide_the_offsets_topic(admin)
        yield started
