"""Google's message classes, and their JSON."""

import functools
import importlib
import json
from typing import Any, TypeAlias

from google.protobuf import json_format

from harness.cloud_tasks.errors import invalid

# The classes are made at run time, so they have no static types.
Message: TypeAlias = Any


def new(kind: str, version: str = "v2beta3", /, **fields: object) -> Message:
    return getattr(importlib.import_module(f"google.cloud.tasks_{version}"), kind).pb()(**fields)


def copy(message: Message) -> Message:
    return type(message).FromString(message.SerializeToString())


def parse(fields: object, into: Message) -> Message:
    if not isinstance(fields, dict):
        raise invalid("Invalid JSON payload received. Expected an object.")
    try:
        return json_format.ParseDict(fields, into)
    except json_format.ParseError as error:
        raise invalid(f"Invalid JSON payload received. {error}") from None


def translate(message: Message, version: str) -> Message:
    """Goes through JSON, since the versions share field names but not field numbers."""
    into = new(message.DESCRIPTOR.name, version)
    return json_format.ParseDict(json.loads(printed(message)), into, ignore_unknown_fields=True)


def printed(message: Message) -> str:
    return _printed(message.__class__, message.SerializeToString(deterministic=True))


# Printing is done in Python and is slow, and most queues are the same from one poll to the next.
@functools.lru_cache(maxsize=20_000)
def _printed(kind: Message, encoded: bytes) -> str:
    return json.dumps(json_format.MessageToDict(kind.FromString(encoded)))
