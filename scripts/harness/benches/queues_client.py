"""Fills a RabbitMQ node, and is weir's peer on it."""

import json
import sys
import time
from typing import Any

import pika
import requests

URL, API, TASK, *COUNT = sys.argv[1:]


def listed() -> Any:
    return requests.get(f"{API}/api/queues", auth=("guest", "guest"), timeout=60).json()


def wait_for_figures() -> None:
    while any("messages_ready" not in queue for queue in listed()):
        time.sleep(0.5)


def refill(channel: Any, count: int) -> None:
    """Prints what the last round gave to each target."""
    given = []
    dies_at_once = pika.BasicProperties(delivery_mode=2, expiration="0")
    for side in ("weir", "pika"):
        route = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": f"{side}-failed"}
        channel.queue_declare(side, durable=True, arguments=route)
        channel.queue_declare(f"{side}-failed", durable=True)
        given.append(channel.queue_purge(side).method.message_count)
        for _ in range(count):
            channel.basic_publish("", side, b"x" * 1000, dies_at_once)
        while channel.queue_declare(f"{side}-failed", passive=True).method.message_count < count:
            time.sleep(0.1)
    wait_for_figures()
    print(json.dumps(given if any(given) else []))


def redrive(channel: Any) -> None:
    channel.confirm_delivery()
    while (message := channel.basic_get("pika-failed"))[0]:
        method, properties, body = message
        channel.basic_publish("", "pika", body, properties, mandatory=True)
        channel.basic_ack(method.delivery_tag)


def main() -> None:
    if TASK == "list":
        print(*(queue["name"] for queue in listed()))
        return
    with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
        channel = connection.channel()
        if TASK == "redrive":
            redrive(channel)
        elif TASK == "refill":
            refill(channel, int(COUNT[0]))
        else:
            for number in range(int(COUNT[0])):
                channel.queue_declare(f"queue-{number}", durable=True)
            wait_for_figures()


if __name__ == "__main__":
    main()
