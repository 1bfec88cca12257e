"""Fills the Pub/Sub benchmark's emulator, and is its peer. Runs in the tools' environment."""

import sys
import time
import uuid
from collections.abc import Iterator
from typing import Any

from google.cloud import pubsub_v1

SHOP = "projects/shop"
KEYS = 100
# What weir waits beside an emulator before it takes a topic to have no more.
QUIET_SECONDS = 2

publisher = pubsub_v1.PublisherClient(
    batch_settings=pubsub_v1.types.BatchSettings(max_messages=1000),
    publisher_options=pubsub_v1.types.PublisherOptions(enable_message_ordering=True),
)
subscriber = pubsub_v1.SubscriberClient()


def subscribe(project: str, name: str, topic: str, *, ordered: bool = False) -> str:
    path = f"{project}/subscriptions/{name}"
    request = {"name": path, "topic": f"{project}/topics/{topic}"}
    subscriber.create_subscription({**request, "enable_message_ordering": ordered})
    return path


def populate(subscriptions: int, messages: int) -> None:
    for number in range(subscriptions):
        if number % 10 == 0:
            publisher.create_topic(name=f"projects/many/topics/topic-{number // 10}")
        subscribe("projects/many", f"sub-{number}", f"topic-{number // 10}")
    orders = f"{SHOP}/topics/orders"
    publisher.create_topic({"name": orders, "message_retention_duration": {"seconds": 86_400}})
    for target in ("copy-weir", "copy-peer"):
        publisher.create_topic(name=f"{SHOP}/topics/{target}")
        subscribe(SHOP, target, target)
    sent = [
        publisher.publish(orders, b"%1000d" % number, f"key-{number % KEYS}", trace=str(number))
        for number in range(messages)
    ]
    for future in sent:
        future.result()


def pulled(path: str) -> Iterator[Any]:
    last_find = time.monotonic()
    while time.monotonic() - last_find < QUIET_SECONDS:
        request = {"subscription": path, "max_messages": 1000, "return_immediately": True}
        if found := subscriber.pull(request).received_messages:
            subscriber.acknowledge(subscription=path, ack_ids=[each.ack_id for each in found])
            yield from (each.message for each in found)
            last_find = time.monotonic()
        else:
            time.sleep(0.1)


def copy(target: str) -> None:
    # The emulator starts a new subscription at the oldest message that its topic retains.
    path = subscribe(SHOP, f"peer-{uuid.uuid4()}", "orders", ordered=True)
    sent = [
        publisher.publish(f"{SHOP}/topics/{target}", it.data, it.ordering_key, **it.attributes)
        for it in pulled(path)
    ]
    for future in sent:
        future.result()
    subscriber.delete_subscription(subscription=path)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["populate", subscriptions, messages]:
            populate(int(subscriptions), int(messages))
        case ["list"]:
            listing = {"project": "projects/many", "page_size": 1000}
            list(publisher.list_topics(listing))
            for subscription in subscriber.list_subscriptions(listing):
                print(subscription.name.rpartition("/")[2])
        case ["copy", target]:
            copy(target)
        case ["drain", target]:
            print(len({it.data for it in pulled(f"{SHOP}/subscriptions/{target}")}))
