"""Fills the shards benchmark's stream, and is its peer. Runs in the tools' environment."""

import json
import sys
import time

import boto3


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


def arrivals() -> dict[str, float]:
    kinesis, found = boto3.client("kinesis"), {}
    for lease in boto3.client("dynamodb").scan(TableName="app", ConsistentRead=True)["Items"]:
        iterator = kinesis.get_shard_iterator(
            StreamName="orders",
            ShardId=lease["leaseKey"]["S"],
            ShardIteratorType="AFTER_SEQUENCE_NUMBER",
            StartingSequenceNumber=lease["checkpoint"]["S"],
        )["ShardIterator"]
        [record] = kinesis.get_records(ShardIterator=iterator, Limit=1)["Records"]
        found[lease["leaseKey"]["S"]] = round(record["ApproximateArrivalTimestamp"].timestamp(), 3)
    return found


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["populate", count]:
            populate(int(count))
        case ["arrivals"]:
            print(json.dumps(arrivals()))
