"""A Cloud Tasks emulator, which speaks v2 over gRPC, behind a front that speaks v2beta3 JSON."""

from pathlib import Path

from harness.cloud_tasks.install import emulator_binary, python_with_client
from harness.process import LOOPBACK, Process, free_ports
from harness.system import CHECKOUT

SUITE = "cloud_tasks"


def start(directory: Path, first_port: int = 15300) -> dict[str, str]:
    python, binary = str(python_with_client()), str(emulator_binary())
    front_port, emulator_port = free_ports(2, first_port)
    front_url, emulator_address = f"http://{LOOPBACK}:{front_port}", f"{LOOPBACK}:{emulator_port}"

    # Go sends all but loopback requests to the proxy, so a task with another URL ends at the front.
    proxies = [f"HTTP_PROXY={front_url}", f"HTTPS_PROXY={front_url}"]
    emulator = Process(directory / "emulator")
    emulator.start(
        ["env", "-i", *proxies, binary, "-host", LOOPBACK, "-port", str(emulator_port)],
        emulator_port,
    )
    front = Process(directory / "front")
    module = [python, "-m", "harness.cloud_tasks", str(front_port), emulator_address]
    front.start(["env", "-i", f"PYTHONPATH={CHECKOUT / 'scripts'}", *module], front_port)
    emulator.wait_until_listening()
    front.wait_until_listening()
    return {
        "WEIR_TEST_CLOUD_TASKS": front_url,
        "WEIR_TEST_CLOUD_TASKS_EMULATOR": emulator_address,
        "WEIR_TEST_CLOUD_TASKS_PYTHON": python,
    }
