"""Runs Microsoft's event processor, with its Blob Storage checkpoints, on the AMQP stand-in.

It prints a line of JSON for each event, once that is checkpointed. An error of the SDK ends it
with status 1. However it ends, it gives up its partitions.
"""

import argparse
import json
import sys
import threading

from azure.eventhub import EventHubConsumerClient, EventHubSharedKeyCredential, TransportType
from azure.eventhub.extensions.checkpointstoreblob import BlobCheckpointStore
from azure.storage.blob import ContainerClient

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("amqp", help="amqp://HOST:PORT, the only address that is dialled for events")
parser.add_argument("key", help="of the policy `oncall`")
parser.add_argument("account", help="the connection string of the storage account")
parser.add_argument("container", help="created if it is missing")
parser.add_argument("namespace", help="a host name, which is the checkpoints' top folder")
parser.add_argument("hub")
parser.add_argument("group")
ending = parser.add_mutually_exclusive_group(required=True)
ending.add_argument("--events", type=int, metavar="N", help="end after this many events")
ending.add_argument(
    "--hold",
    action="store_true",
    help='process nothing, print {"owns": [...]} once it has every partition, and end with stdin',
)
parser.add_argument("--start", default="-1", help="the offset without a checkpoint, or @latest")
parser.add_argument("--timeout", type=float, default=30, help="seconds to wait for the events")
arguments = parser.parse_args()


class Client(EventHubConsumerClient):
    def _create_consumer(self, *positional, **named):
        consumer = super()._create_consumer(*positional, **named)
        # Closing would wait a second for each partition's keep-alive thread.
        consumer._keep_alive = 0
        return consumer


container = ContainerClient.from_connection_string(arguments.account, arguments.container)
if not container.exists():
    container.create_container()
store = BlobCheckpointStore.from_connection_string(arguments.account, arguments.container)
client = Client(
    arguments.namespace,
    arguments.hub,
    arguments.group,
    EventHubSharedKeyCredential("oncall", arguments.key),
    checkpoint_store=store,
    # The emulator's form of connection string would put the port into the folder's name.
    custom_endpoint_address=arguments.amqp,
    transport_type=TransportType.Amqp,
    use_tls=False,
    retry_total=0,
    socket_timeout=0.05,
    load_balancing_interval=0.3,
    load_balancing_strategy="greedy",
    partition_ownership_expiration_interval=30,
)
partitions = client.get_partition_ids() if arguments.hold else []
done = threading.Event()
failures = []
receiving = set()
seen = 0


def on_event(context, event):
    global seen
    if arguments.hold:
        # The first call for a partition shows that its receiver is attached.
        if context.partition_id not in receiving:
            receiving.add(context.partition_id)
            if receiving == set(partitions):
                print(json.dumps({"owns": partitions}), flush=True)
    elif event is not None and not done.is_set():
        context.update_checkpoint(event)
        line = {
            "partition": int(context.partition_id),
            "sequence_number": event.sequence_number,
            "offset": event.offset,
            "body": b"".join(event.body).decode(errors="replace"),
        }
        print(json.dumps(line), flush=True)
        seen += 1
        if seen == arguments.events:
            done.set()


def on_error(_context, error):
    if not done.is_set():
        failures.append(f"{type(error).__name__}: {error}")
        done.set()


def wait_for_end_of_input():
    # The buffered reader's lock would abort an interpreter that exits during the read.
    sys.stdin.buffer.raw.readall()
    done.set()


options = {"on_error": on_error, "starting_position": arguments.start}
if arguments.hold:
    options["max_wait_time"] = 0.1
    threading.Thread(target=wait_for_end_of_input, daemon=True).start()
others = set(threading.enumerate())
threading.Thread(target=client.receive, args=[on_event], kwargs=options, daemon=True).start()
if not done.wait(None if arguments.hold else arguments.timeout):
    failures.append(f"Only {seen} of {arguments.events} events came in time.")
    done.set()
# An immediate end of input can come before there is a processor for `close` to stop.
while running := set(threading.enumerate()) - others:
    owners = {processor._id for processor in list(client._event_processors.values())}
    client.close()
    for thread in running:
        thread.join(1)
    # The SDK's load balancer can renew a claim while the SDK is releasing it.
    claims = store.list_ownership(arguments.namespace, arguments.hub, arguments.group)
    store.claim_ownership([{**it, "owner_id": ""} for it in claims if it["owner_id"] in owners])
sys.exit("\n".join(failures) or None)
