"""Sends each request to the API, to a target or to the controls that tests use."""

import json
import re
import time
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote

from harness.cloud_tasks import api
from harness.cloud_tasks.emulated import Emulated
from harness.cloud_tasks.errors import ApiError, code_name, invalid
from harness.cloud_tasks.fake import Fake
from harness.cloud_tasks.faults import Faults
from harness.cloud_tasks.routes import find_route, load_json, request_message
from harness.cloud_tasks.targets import Targets, status_asked_by


class Front:
    def __init__(self, emulator: str) -> None:
        self._targets = Targets()
        self._emulated = Emulated(emulator, self._targets)
        self._fakes: dict[str, Fake] = {}
        self._faults = Faults()
        self._calls: dict[str, list[dict[str, object]]] = {}

    def answer(
        self, verb: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, str]:
        escaped, _, query_text = url.partition("?")
        path, query = unquote(escaped), dict(parse_qsl(query_text, keep_blank_values=True))
        if status := status_asked_by(path):
            self._targets.record(verb, url, headers, body)
            time.sleep(float(query.get("delay_seconds", 0)))
            return status, ""
        if path.startswith("/fake/"):
            return 200, json.dumps(self._control(verb, path, query, body))

        named = re.match(r"/[^/]+/projects/([^/]+)", path)
        project, route = named[1] if named else "", find_route(verb, path)
        self._calls.setdefault(project, []).append(
            {
                "method": route.method if route else "Unknown",
                "resource": route.resource if route else path,
                "query": query,
                "body": body.decode(errors="replace"),
                "headers": {name.lower(): value for name, value in headers.items()},
            }
        )
        if not route:
            raise ApiError("NOT_FOUND", f"No method is served at {verb} {path}.")
        if fault := self._faults.take(project, route.method, unquote(url)):
            time.sleep(fault.delay_seconds)
            if fault.body is not None:
                return fault.status or 200, fault.body
            if fault.status:
                message = f"A test made {route.method} fail."
                raise ApiError(code_name(fault.status), message, fault.status)
        request = request_message(route, verb, query, body)
        if not project.startswith("fake-"):
            return 200, api.answer(self._emulated, route.method, request)
        fake = self._fake(project)
        with fake.lock:
            return 200, api.answer(fake, route.method, request)

    def _control(self, verb: str, path: str, query: dict[str, str], body: bytes) -> object:
        match verb, path.split("/")[2:]:
            case "GET", ["targets"]:
                return self._targets.received(query.get("queue"))
            case "GET", ["projects", project, "calls"]:
                return list(self._calls.get(project, []))
            case "DELETE", ["projects", project, "calls"]:
                self._calls.pop(project, None)
            case "PUT", ["projects", project, "faults"]:
                self._faults.replace(project, load_json(body))
            case "PUT", ["projects", project, "locations", _]:
                if not project.startswith("fake-"):
                    raise invalid("Only a project whose ID starts with fake- can be set.")
                fake = self._fake(project)
                with fake.lock:
                    fake.replace(path.removeprefix("/fake/"), load_json(body))
            case _:
                raise ApiError("NOT_FOUND", f"No control is served at {verb} {path}.")
        return {}

    def _fake(self, project: str) -> Fake:
        return self._fakes.setdefault(project, Fake(self._targets))
