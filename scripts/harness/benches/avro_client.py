"""The Avro benchmark's peer. Its arguments are the broker and the registry's URL."""

import json
import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from harness.benches.orders import MATCH_EVERY, PARTITIONS, TOPIC


def search(address: str, registry: str) -> None:
    # With the default type of name strategy, the deserializer asks for what older registries lack.
    settings = {"subject.name.strategy.type": "TOPIC"}
    decode = AvroDeserializer(SchemaRegistryClient({"url": registry}), conf=settings)
    context = SerializationContext(TOPIC, MessageField.VALUE)
    consumer = Consumer(
        {
            "bootstrap.servers": address,
            "group.id": "bench",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.queue.backoff.ms": 2,
            "fetch.wait.max.ms": 5,
        }
    )
    consumer.assign([TopicPartition(TOPIC, it, OFFSET_BEGINNING) for it in range(PARTITIONS)])
    ended: set[int | None] = set()
    while len(ended) < PARTITIONS:
        for message in consumer.consume(1000, 0.05):
            if message.error():
                ended.add(message.partition())
                continue
            order = decode(message.value(), context)
            if isinstance(order, dict) and order["id"] % MATCH_EVERY == 0:
                print(json.dumps(order))
    consumer.close()


if __name__ == "__main__":
    search(*sys.argv[1:])
