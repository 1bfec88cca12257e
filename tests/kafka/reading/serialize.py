"""Writes records with Confluent's own serializers, and prints what a registry would now answer.

Arguments: the broker, the topic, and a directory for the compiled Protobuf files.
"""

import gzip
import json
import sys
import uuid
from datetime import date, datetime, timezone
from decimal import Decimal
from pathlib import Path

import grpc_tools
from confluent_kafka import Producer
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from grpc_tools import protoc

BROKER, TOPIC, OUT = sys.argv[1:]
BY_PREFIX = {"subject.name.strategy.type": "TOPIC"}
BY_HEADER = {**BY_PREFIX, "schema.id.serializer": header_schema_id_serializer}


class Registry:
    """Takes the place of the client's HTTP layer."""

    def __init__(self):
        self.answers, self.ids = {}, {}

    def post(self, url, body):
        subject = url.partition("?")[0].split("/")[1]
        number = self.ids.setdefault(body["schema"], len(self.ids) + 1)
        guid = str(uuid.UUID(int=number << 64))
        answer = {**body, "id": number, "guid": guid, "version": number}
        paths = f"/schemas/ids/{number}", f"/schemas/guids/{guid}"
        self.answers |= dict.fromkeys([*paths, f"/subjects/{subject}/versions/{number}"], answer)
        return answer

    def get(self, url, query=None):
        return self.answers[f"/{url}"]


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return json.dumps({"type": "record", "name": name, "namespace": "shop", "fields": listed})


def send(serializer, value, key=None):
    context = SerializationContext(TOPIC, MessageField.VALUE, [])
    producer.produce(TOPIC, serializer(value, context), key, headers=context.headers)


producer = Producer({"bootstrap.servers": BROKER, "enable.idempotence": True})
client = SchemaRegistryClient({"url": "http://127.0.0.1"})
client._rest_client = registry = Registry()

amount = {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 10}
money = client.register_schema("money", Schema(record("Money", amount=amount), "AVRO"))
order_fields = {
    "id": "long",
    "total": "shop.Money",
    "refund": ["null", "Money"],
    "state": {"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
    "day": {"type": "int", "logicalType": "date"},
    "at": {"type": "long", "logicalType": "timestamp-micros"},
    "tags": {"type": "map", "values": ["null", "double"]},
}
orders = Schema(
    record("Order", **order_fields), "AVRO", [SchemaReference("shop.Money", "money", money)]
)
order = {
    "id": 2**63 - 1,
    "total": {"amount": Decimal("1234567890123456789.0123456780")},
    "refund": {"amount": Decimal("-0.05")},
    "state": "PAID",
    "day": date(2026, 3, 1),
    "at": datetime(2026, 3, 1, 12, 0, 0, 250, timezone.utc),
    "tags": {"weight": 1.5, "depth": None},
}
keys = AvroSerializer(client, '"string"', conf=BY_PREFIX)
key = keys("order-7", SerializationContext(TOPIC, MessageField.KEY))
send(AvroSerializer(client, orders, conf=BY_PREFIX), order, key)
send(AvroSerializer(client, orders, conf=BY_HEADER), order)

includes = Path(__file__).with_name("protos"), Path(grpc_tools.__file__).with_name("_proto")
outputs = f"--python_out={OUT}", f"--descriptor_set_out={OUT}/shop.binpb", "--include_imports"
sources = "shop/shipment.proto", "shop/place.proto"
assert protoc.main(["protoc", *(f"-I{each}" for each in includes), *outputs, *sources]) == 0
sys.path.append(OUT)
Parcel = __import__("shop.shipment_pb2").shipment_pb2.Shipment.Parcel
parcel = Parcel(parcel_id=2**64 - 1, to={"city": "東京"}, sent={"seconds": 1_700_000_000})
send(ProtobufSerializer(Parcel, client, BY_PREFIX), parcel)
send(ProtobufSerializer(Parcel, client, BY_HEADER), parcel)
producer.produce(TOPIC, parcel.SerializeToString())

send(JSONSerializer('{"title": "Note", "type": "object"}', client, conf=BY_PREFIX), {"n": 10**30})
producer.produce(TOPIC, gzip.compress(b'{"packed": true}'))

assert producer.flush(60) == 0
json.dump(registry.answers, sys.stdout)
