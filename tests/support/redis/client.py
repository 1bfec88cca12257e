"""redis-py, with its answers left as Redis gives them."""

import os

import redis

client = redis.Redis("127.0.0.1", int(os.environ["PORT"]), protocol=2, retry=None)
client.response_callbacks.clear()


def answer(*commands):
    pipeline = client.pipeline(transaction=False)
    for command in commands:
        pipeline.execute_command(*command)
    return pipeline.execute()
