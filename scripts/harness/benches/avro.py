"""A field search on Avro from a registry, beside confluent-kafka's consumer and deserializer."""

import io
import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import fastavro
from confluent_kafka import Producer

from harness import kafka
from harness.benches import Bench, orders, python_module, read
from harness.process import LOOPBACK
from harness.system import say
from harness.timing import Command

RECORDS = 500_000
# The prefix of a record whose schema has the id 1.
FRAME = b"\0\0\0\0\1"


def _record(name: str, **fields: Any) -> dict[str, Any]:
    members = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": members}


LINE = _record("Line", sku="string", count="int", price="double")
SCHEMA = _record(
    "Order",
    id="long",
    customer=_record("Customer", id="string", city="string", tier="int"),
    lines={"type": "array", "items": LINE},
    status="string",
    note=["null", "string"],
)


def measure(bench: Bench) -> None:
    count = bench.scaled(RECORDS)

    def check(outputs: Mapping[str, str]) -> None:
        for name, output in outputs.items():
            orders.check_matches(name, output, count)

    with bench.broker() as address, _registry() as registry:
        orders.create(address)
        _write(address, count)
        search = ("read", orders.TOPIC, "--registry", registry, "--where", orders.BY_NUMBER)
        commands: dict[str, Command] = {
            "weir read --where": bench.command(address, *search),
            "confluent-kafka": python_module("avro_client", address, registry),
        }
        print(f"Kafka {kafka.VERSION}, {count:,} Avro records in {orders.PARTITIONS} partitions")
        read.compare_with_fetch(bench, address, count, commands, check)


def _write(address: str, count: int) -> None:
    say(f"Writing {count:,} records")
    producer, schema = Producer({"bootstrap.servers": address}), fastavro.parse_schema(SCHEMA)
    for line in orders.records(range(count)):
        key, _, value = line.partition("\t")
        datum = io.BytesIO()
        fastavro.schemaless_writer(datum, schema, json.loads(value))
        producer.produce(orders.TOPIC, FRAME + datum.getvalue(), key)
        if len(producer) > 50_000:
            producer.flush()
    producer.flush()


class _OneSchema(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = json.dumps({"schema": json.dumps(SCHEMA)}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def _registry() -> Iterator[str]:
    """Each client asks once, so a server with one answer stands in for a registry."""
    with ThreadingHTTPServer((LOOPBACK, 0), _OneSchema) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()
