"""The HTTP server. Its arguments are its port and the emulator's address."""

import sys
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.cloud_tasks.errors import ApiError
from harness.cloud_tasks.front import Front
from harness.process import LOOPBACK


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    front: Front

    def handle(self) -> None:
        # Tests of timeouts hang up before the answer.
        with suppress(ConnectionError):
            super().handle()

    def serve(self) -> None:
        try:
            status, text = self.front.answer(
                self.command, self.path, dict(self.headers.items()), self._body()
            )
        except ApiError as error:
            status, text = error.status, error.body
        except Exception as error:
            traceback.print_exc()
            status, text = 500, ApiError("INTERNAL", f"The test server failed: {error!r}").body
        encoded = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=UTF-8")
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(encoded)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = serve

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    # The emulator opens up to a thousand connections at once for each queue.
    request_queue_size = 1024


def main() -> None:
    port, emulator = sys.argv[1:]
    Handler.front = Front(emulator)
    server = Server((LOOPBACK, int(port)), Handler)
    # serve_forever would wake twice a second.
    while True:
        server.handle_request()


if __name__ == "__main__":
    main()
