"""pika, rstream, plain HTTP and a little AMQP 1.0, in one virtual host."""

import asyncio
import base64
import json
import os
import socket
import struct
import urllib.parse
import urllib.request

import pika

VHOST = os.environ["VHOST"]
opened = []
sockets = []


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


def declare_exclusive(queue):
    channel().queue_declare(queue, exclusive=True)


def publish(exchange, key, bodies, properties):
    """The channel stays open, since RabbitMQ can lose the last counts of one that has closed."""
    sender = channel().connection.channel()
    sender.tx_select()
    for body in bodies:
        sender.basic_publish(exchange, key, body, pika.BasicProperties(**properties))
    sender.tx_commit()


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
    # The answer shows that the broker has taken that in. The channel stays open, as in `publish`.
    taker.basic_qos(prefetch_count=count)
    return taken


def inspect(queue):
    """Each body, and whether it was delivered before. A fresh copy takes each message's place."""
    found = []
    for _ in range(ready(queue)):
        method, properties, body = channel().basic_get(queue, auto_ack=True)
        found.append((body, properties, method.redelivered))
    sender = channel().connection.channel()
    sender.tx_select()
    for body, properties, _ in found:
        sender.basic_publish("", queue, body, properties)
    sender.tx_commit()
    return [[body, redelivered] for body, _, redelivered in found]


def described(code, *fields):
    body = struct.pack(">I", len(fields)) + b"".join(fields)
    return bytes([0, 0x53, code, 0xD0]) + struct.pack(">I", len(body)) + body


def take_over_amqp_1_0(queue, count):
    """Takes this many, settled, and stays attached. RabbitMQ 4 counts none of them."""
    url = urllib.parse.urlsplit(os.environ["URL"])
    sockets.append(socket.create_connection((url.hostname, url.port)))
    wire = sockets[-1].makefile("rwb")
    null, true = b"\x40", b"\x41"

    def text(value, kind=0xA1):
        return bytes([kind, len(value)]) + value.encode()

    def number(value):
        return b"\x70" + struct.pack(">I", value)

    def greet(protocol):
        wire.write(b"AMQP" + bytes([protocol, 1, 0, 0]))
        wire.flush()
        wire.read(8)

    def send(body, is_sasl=False):
        wire.write(struct.pack(">IBBH", 8 + len(body), 2, is_sasl, 0) + body)
        wire.flush()

    def wait_for(code):
        while wire.read(struct.unpack(">I", wire.read(4))[0] - 4)[6:7] != bytes([code]):
            pass

    sasl_init, sasl_outcome, source, target = 0x41, 0x44, 0x28, 0x29
    open_, begin, attach, flow, transfer = range(0x10, 0x15)
    zero, window, settled = number(0), number(100_000), b"\x50\x01"
    greet(3)
    send(described(sasl_init, text("PLAIN", 0xA3), text("\0guest\0guest", 0xA0)), is_sasl=True)
    wait_for(sasl_outcome)
    greet(0)
    send(described(open_, text("test"), text(f"vhost:{VHOST}")))
    send(described(begin, null, zero, window, window))
    ends = described(source, text(f"/queues/{queue}")), described(target)
    send(described(attach, text("link"), zero, true, settled, null, *ends))
    wait_for(attach)
    send(described(flow, null, window, zero, window, zero, null, number(count)))
    for _ in range(count):
        wait_for(transfer)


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
