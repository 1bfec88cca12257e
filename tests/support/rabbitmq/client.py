"""pika, rstream and plain HTTP, in one virtual host."""

import asyncio
import base64
import json
import os
import urllib.parse
import urllib.request

import pika

VHOST = os.environ["VHOST"]
opened = []


def channel():
    if not opened or opened[-1].is_closed:
        connection = pika.BlockingConnection(
            pika.URLParameters(f"{os.environ['URL']}/{VHOST}?heartbeat=0")
        )
        opened.append(connection.channel())
    return opened[-1]


def api(method, path, body=None):
    headers = {
        "Authorization": f"Basic {base64.b64encode(b'guest:guest').decode()}",
        "Content-Type": "application/json",
    }
    data = json.dumps(body).encode() if body is not None else None
    request = urllib.request.Request(f"{os.environ['API']}/api/{path}", data, headers, method=method)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return json.loads(opener.open(request).read() or "null")


def ready(queue):
    return channel().queue_declare(queue, passive=True).method.message_count


def declare(queues, arguments):
    for queue in queues:
        channel().queue_declare(queue, durable=True, arguments=arguments)


def publish(exchange, key, bodies, properties):
    sender = channel().connection.channel()
    sender.tx_select()
    for body in bodies:
        sender.basic_publish(exchange, key, body, pika.BasicProperties(**properties))
    sender.tx_commit()
    sender.close()


def take(queue, count, fate):
    """`fate` is ack, reject, return or hold."""
    taker, taken = channel().connection.channel(), []
    taker.basic_qos(prefetch_count=count)
    for method, properties, body in taker.consume(queue, inactivity_timeout=60):
        taken.append({"body": body, "key": method.routing_key, **vars(properties)})
        if len(taken) == count:
            break
    if fate == "hold":
        return taken
    taker.cancel()
    if fate == "ack":
        taker.basic_ack(method.delivery_tag, multiple=True)
    else:
        taker.basic_nack(method.delivery_tag, multiple=True, requeue=fate == "return")
    taker.close()
    return taken


def store_offset(stream, name, offset):
    import rstream

    async def store():
        port = int(os.environ["STREAM_PORT"])
        consumer = rstream.Consumer("127.0.0.1", port, vhost=VHOST, username="guest", password="guest")
        await consumer.start()
        await consumer.store_offset(stream, name, offset)
        await asyncio.sleep(0.5)
        await consumer.close()

    asyncio.run(store())


def answer(name, *arguments):
    return globals()[name](*arguments)
