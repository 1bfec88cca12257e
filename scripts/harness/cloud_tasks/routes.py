"""Turns an HTTP request into a request message, by the rules in Google's definitions."""

import json
import re
from dataclasses import dataclass
from typing import Any

from google.cloud.location import locations_pb2

from harness.cloud_tasks.errors import ApiError, invalid
from harness.cloud_tasks.messages import Message, new, parse

PROJECT = "projects/[^/]+"
LOCATION = f"{PROJECT}/locations/[^/:]+"
QUEUE = f"{LOCATION}/queues/[^/:]+"
TASK = f"{QUEUE}/tasks/[^/:]+"

ROUTES = [
    ("ListLocations", "GET", f"(?P<name>{PROJECT})/locations"),
    ("ListQueues", "GET", f"(?P<parent>{LOCATION})/queues"),
    ("CreateQueue", "POST", f"(?P<parent>{LOCATION})/queues"),
    ("GetQueue", "GET", f"(?P<name>{QUEUE})"),
    ("UpdateQueue", "PATCH", f"(?P<name>{QUEUE})"),
    ("DeleteQueue", "DELETE", f"(?P<name>{QUEUE})"),
    ("PurgeQueue", "POST", f"(?P<name>{QUEUE}):purge"),
    ("PauseQueue", "POST", f"(?P<name>{QUEUE}):pause"),
    ("ResumeQueue", "POST", f"(?P<name>{QUEUE}):resume"),
    ("ListTasks", "GET", f"(?P<parent>{QUEUE})/tasks"),
    ("CreateTask", "POST", f"(?P<parent>{QUEUE})/tasks"),
    ("GetTask", "GET", f"(?P<name>{TASK})"),
    ("DeleteTask", "DELETE", f"(?P<name>{TASK})"),
    ("RunTask", "POST", f"(?P<name>{TASK}):run"),
]
# These have routes so that a call to one is recorded by its name.
UNIMPLEMENTED = {"CreateQueue", "UpdateQueue", "DeleteQueue", "PurgeQueue"}
# Every Google API takes these. Here they change nothing.
SYSTEM_PARAMETERS = {"alt", "$alt", "prettyPrint", "$prettyPrint", "quotaUser", "$.xgafv"}
VALID_NAME = re.compile(
    r"projects/[A-Za-z0-9:.-]+(/locations/[a-z0-9-]+"
    r"(/queues/[A-Za-z0-9-]{1,100}(/tasks/[A-Za-z0-9_-]{1,500})?)?)?"
)


@dataclass(frozen=True)
class Route:
    method: str
    field: str
    resource: str


def find_route(verb: str, path: str) -> Route | None:
    for method, its_verb, pattern in ROUTES:
        if verb == its_verb and (found := re.fullmatch(f"/v2beta3/{pattern}", path)):
            [(field, resource)] = found.groupdict().items()
            return Route(method, field, resource)
    return None


def check_name(name: str) -> None:
    if not VALID_NAME.fullmatch(name):
        raise invalid(f'"{name}" has an ID that is too long or has a character not allowed in it.')


def load_json(body: bytes) -> Any:
    try:
        return json.loads(body or b"{}")
    except ValueError as error:
        raise invalid(f"Invalid JSON payload received. {error}") from None


def request_message(route: Route, verb: str, query: dict[str, str], body: bytes) -> Message:
    if route.method in UNIMPLEMENTED:
        raise ApiError("UNIMPLEMENTED", f"The test server has no {route.method}.")
    check_name(route.resource)
    if route.method == "ListLocations":
        request = locations_pb2.ListLocationsRequest()
    else:
        request = new(f"{route.method}Request")
    parameters = {name: value for name, value in query.items() if name not in SYSTEM_PARAMETERS}
    if verb == "POST":
        if parameters:
            raise invalid(f"Cannot bind query parameter {', '.join(parameters)}.")
        parse(load_json(body), request)
    elif body:
        raise invalid(f"A {verb} request cannot have a body.")
    else:
        parse(parameters, request)
    setattr(request, route.field, route.resource)
    return request
