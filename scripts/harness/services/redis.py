"""Redis, and the programs of the other versions that tests start servers from."""

from pathlib import Path

from harness.certificates import certificates
from harness.process import LOOPBACK, Process, free_ports
from harness.system import conda_package

SERVERS = {
    "6": ("redis-server", "6.2"),
    "7": ("redis-server", "7.0"),
    "8": ("redis-server", "8.8"),
    "VALKEY": ("valkey-server", "9.1"),
}


def start(directory: Path) -> dict[str, str]:
    environment = {
        f"WEIR_TEST_REDIS_{name}": str(conda_package(package, version) / "bin" / package)
        for name, (package, version) in SERVERS.items()
    }
    [port] = free_ports(1, 14800)
    process = Process(directory / "server")
    options = ("--bind", LOOPBACK, "--port", str(port), "--save", "")
    process.start([environment["WEIR_TEST_REDIS_8"], *options], port)
    process.wait_until_listening()
    return {
        "WEIR_TEST_REDIS": f"redis://{LOOPBACK}:{port}",
        "WEIR_TEST_REDIS_CERTIFICATES": str(certificates()),
        **environment,
    }
