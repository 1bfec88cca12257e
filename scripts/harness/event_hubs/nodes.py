"""Answers the requests that are sent to `$cbs` and `$management`.

The Rust SDK panics on a value of an unexpected AMQP type. Proton sends a plain `int` as a long.
"""

from confluent_kafka import KafkaException
from proton import UNDESCRIBED, Array, Data, Message, int32, symbol, timestamp

from harness.event_hubs import NOT_FOUND, NOT_IMPLEMENTED, SERVER_BUSY, UNAUTHORIZED, Refusal
from harness.event_hubs.hubs import Hubs, Partition
from harness.event_hubs.positions import native_offset
from harness.event_hubs.tokens import SAS_PREFIX, SAS_TYPE, Policy

CBS = "$cbs"
MANAGEMENT = "$management"
HUB_TYPE = "com.microsoft:eventhub"
PARTITION_TYPE = "com.microsoft:partition"
STATUS_CODES = {UNAUTHORIZED: 401, NOT_FOUND: 404, NOT_IMPLEMENTED: 501, SERVER_BUSY: 503}


def text(value: object) -> str:
    """The Python SDK sends some strings as binary."""
    if isinstance(value, bytes | memoryview):
        return bytes(value).decode(errors="replace")
    return "" if value is None else str(value)


def answer(node: str, request: Message, hubs: Hubs, policy: Policy, grants: set[str]) -> Message:
    """`grants` has the addresses for which the connection has put a token."""
    fields = {text(name): text(value) for name, value in (request.properties or {}).items()}
    operation, name = fields.get("operation"), fields.get("name", "")
    try:
        if (node, operation) == (CBS, "put-token"):
            policy.check(text(request.body), fields.get("type", ""), name)
            grants.add(name)
            return _response(request, 202, "Accepted", {})
        if (node, operation) == (MANAGEMENT, "READ"):
            token = fields.get("security_token", "")
            policy.check(token, SAS_TYPE if token.startswith(SAS_PREFIX) else "jwt", name)
            return _response(request, 200, "OK", _read(fields, hubs))
        raise Refusal(NOT_IMPLEMENTED, f"{node} has no operation '{operation}'.")
    except KafkaException as error:
        refusal = Refusal(SERVER_BUSY, str(error))
    except Refusal as error:
        refusal = error
    response = _response(request, STATUS_CODES[refusal.condition], str(refusal), {})
    response.properties["error-condition"] = symbol(refusal.condition)
    return response


def _response(request: Message, status: int, description: str, body: dict[str, object]) -> Message:
    properties = {"status-code": int32(status), "status-description": description}
    return Message(body, correlation_id=request.id, properties=properties)


def _read(fields: dict[str, str], hubs: Hubs) -> dict[str, object]:
    name, entity_type = fields.get("name", ""), fields.get("type")
    if entity_type == PARTITION_TYPE:
        return _describe_partition(hubs.partition(name, fields.get("partition", "")), hubs)
    if entity_type != HUB_TYPE:
        raise Refusal(NOT_IMPLEMENTED, f"There is no entity type '{entity_type}'.")
    hub, ids = hubs.find(name)
    return {
        "name": hub,
        "type": HUB_TYPE,
        # Kafka does not record it.
        "created_at": timestamp(0),
        "partition_count": int32(len(ids)),
        "partition_ids": Array(UNDESCRIBED, Data.STRING, *map(str, ids)),
    }


def _describe_partition(partition: Partition, hubs: Hubs) -> dict[str, object]:
    last = hubs.last_event(partition)
    return {
        "name": partition.hub,
        "type": PARTITION_TYPE,
        "partition": str(partition.id),
        "begin_sequence_number": partition.first if partition.end else -1,
        "last_enqueued_sequence_number": partition.end - 1,
        "last_enqueued_sequence_number_epoch": int32(-1),
        "last_enqueued_offset": str(native_offset(partition.id, partition.end - 1)),
        "last_enqueued_time_utc": timestamp(last.enqueued_ms if last else 0),
        "is_partition_empty": partition.first == partition.end,
    }
