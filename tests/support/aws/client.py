"""boto3 for the Rust tests: one call for each line of input, and its answer on a line of output.

Bytes that are not text travel as {"base64": ...}, and times as epoch seconds.
"""

import base64
import datetime
import functools
import json
import sys

import boto3
from aws_kinesis_agg.aggregator import RecordAggregator
from botocore.config import Config


@functools.cache
def client(service):
    """With `moto-` in front of its name, the proxy leaves Kinesis to moto too."""
    config = Config(user_agent_extra=service)
    return boto3.client(service.removeprefix("moto-"), config=config)


def decoded(pairs):
    return base64.b64decode(pairs["base64"]) if set(pairs) == {"base64"} else pairs


def encoded(value):
    if isinstance(value, datetime.datetime):
        return value.timestamp()
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}


def aggregate(records):
    aggregator = RecordAggregator()
    for key, data in records:
        aggregator.add_user_record(key, data)
    return aggregator.clear_and_get().get_contents()[2]


for line in sys.stdin:
    service, operation, parameters = json.loads(line, object_hook=decoded)
    try:
        call = aggregate if service == "kpl" else getattr(client(service), operation)
        answer = {"ok": call(**parameters)}
    except Exception as error:
        answer = {"error": str(error)}
    print(json.dumps(answer, default=encoded), flush=True)
