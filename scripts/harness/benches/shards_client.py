"""Fills the shards benchmark's stream, and is its two peers. Runs in the tools' environment."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import boto3

Call = Callable[[str, str, dict[str, Any]], Any]


def populate(count: int) -> None:
    kinesis, tables = boto3.client("kinesis"), boto3.client("dynamodb")
    kinesis.create_stream(StreamName="orders", ShardCount=count)
    kinesis.get_waiter("stream_exists").wait(StreamName="orders", WaiterConfig={"Delay": 1})
    tables.create_table(
        TableName="app",
        KeySchema=[{"AttributeName": "leaseKey", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "leaseKey", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    page = kinesis.list_shards(StreamName="orders")
    shards = page["Shards"]
    while "NextToken" in page:
        page = kinesis.list_shards(NextToken=page["NextToken"])
        shards += page["Shards"]
    for shard in shards:
        place = {"PartitionKey": "k", "ExplicitHashKey": shard["HashKeyRange"]["StartingHashKey"]}
        done = kinesis.put_record(StreamName="orders", Data=b"done", **place)
        # Far enough apart for the check to tell which record an age is of.
        time.sleep(0.1)
        kinesis.put_record(StreamName="orders", Data=b"unread", **place)
        lease = {
            "leaseKey": {"S": shard["ShardId"]},
            "checkpoint": {"S": done["SequenceNumber"]},
            "leaseCounter": {"N": "1"},
        }
        tables.put_item(TableName="app", Item=lease)


def by_boto3() -> Call:
    clients = {name: boto3.client(name) for name in ("kinesis", "dynamodb")}
    return lambda service, name, parameters: getattr(clients[service], name)(**parameters)


def by_cli(service: str, name: str, parameters: dict[str, Any]) -> Any:
    program = Path(sys.executable).with_name("aws")
    arguments = [service, name.replace("_", "-"), "--cli-input-json", json.dumps(parameters)]
    return json.loads(subprocess.check_output([program, *arguments, "--output", "json"]))


def arrivals(call: Call) -> dict[str, float]:
    found = {}
    for lease in call("dynamodb", "scan", {"TableName": "app", "ConsistentRead": True})["Items"]:
        start = {
            "StreamName": "orders",
            "ShardId": lease["leaseKey"]["S"],
            "ShardIteratorType": "AFTER_SEQUENCE_NUMBER",
            "StartingSequenceNumber": lease["checkpoint"]["S"],
        }
        iterator = call("kinesis", "get_shard_iterator", start)["ShardIterator"]
        page = call("kinesis", "get_records", {"ShardIterator": iterator, "Limit": 1})
        arrival = page["Records"][0]["ApproximateArrivalTimestamp"]
        seconds = arrival.timestamp() if isinstance(arrival, datetime) else arrival
        found[lease["leaseKey"]["S"]] = round(seconds, 3)
    return found


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["populate", count]:
            populate(int(count))
        case [peer]:
            print(json.dumps(arrivals(by_boto3() if peer == "boto3" else by_cli)))
