"""Fills a Redis server, and takes its groups' lag from Redis's own figures."""

import json
import sys
from typing import Any

import redis


def populate(client: Any, streams: int, keys: int) -> None:
    pipeline = client.pipeline(transaction=False)
    pipeline.mset({f"key:{number}": "x" for number in range(keys - streams)})
    for name in (f"stream:{number}" for number in range(streams)):
        pipeline.xgroup_create(name, "billing", "0", mkstream=True)
        for _ in range(20):
            pipeline.xadd(name, {"value": "x" * 200})
        pipeline.xreadgroup("billing", "worker", {name: ">"}, count=5)
    pipeline.execute()


def lag(client: Any) -> None:
    names = client.scan_iter(count=1000, _type="stream")
    groups = {name: client.xinfo_groups(name)[0] for name in names}
    print(json.dumps({name: group["lag"] + group["pending"] for name, group in groups.items()}))


if __name__ == "__main__":
    url, task, *counts = sys.argv[1:]
    server = redis.from_url(url, decode_responses=True)
    if task == "lag":
        lag(server)
    else:
        populate(server, *map(int, counts))
