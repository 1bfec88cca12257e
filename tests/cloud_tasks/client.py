"""Google's Cloud Tasks client, connected straight to the emulator, which speaks only v2.

A call is a method's name and its request as proto JSON. The answer is proto JSON too.
"""

import json
import os

import grpc
from google.cloud import tasks_v2
from google.cloud.tasks_v2.services.cloud_tasks.transports import CloudTasksGrpcTransport

# Given a channel, the client sends no credentials and does not look for any.
channel = grpc.insecure_channel(os.environ["EMULATOR"], [("grpc.max_receive_message_length", -1)])
client = tasks_v2.CloudTasksClient(transport=CloudTasksGrpcTransport(channel=channel))


def plain(message):
    options = {"use_integers_for_enums": False, "always_print_fields_with_no_presence": False}
    return json.loads(type(message).to_json(message, **options))


def answer(method, fields):
    kind = getattr(tasks_v2, method.title().replace("_", "") + "Request")
    request = kind.from_json(json.dumps(fields))
    result = getattr(client, method)(request=request, retry=None, timeout=20)
    if method.startswith("list_"):
        # The emulator lists the queues of every project, in no order.
        listed = [plain(each) for each in result if each.name.startswith(f"{request.parent}/")]
        return sorted(listed, key=lambda each: each["name"])
    return None if result is None else plain(result)
