import argparse
import asyncio
from pathlib import Path

from harness.event_hubs.hubs import Hubs
from harness.event_hubs.receivers import Receivers
from harness.event_hubs.server import Server
from harness.event_hubs.sockets import Sockets
from harness.event_hubs.tokens import Policy
from harness.process import LOOPBACK


async def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--brokers", required=True)
    parser.add_argument("--log", type=Path, required=True, help="gets a line for each receiver")
    parser.add_argument("--key-name", required=True)
    parser.add_argument("--key", required=True)
    arguments = parser.parse_args()

    hubs = Hubs(arguments.brokers)
    policy = Policy(arguments.key_name, arguments.key)
    receivers = Receivers(hubs, arguments.log)
    sockets = Sockets(Server(hubs, policy, receivers), receivers)
    listener = await asyncio.start_server(sockets.serve, LOOPBACK, arguments.port)
    await listener.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
