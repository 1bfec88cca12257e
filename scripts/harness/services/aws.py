"""moto, for DynamoDB, SQS, SNS, Lambda, Glue and STS."""

from pathlib import Path

from harness.process import LOOPBACK, Process, free_ports
from harness.toolchain import python_tools


def start(directory: Path) -> dict[str, str]:
    tools = python_tools()
    [port] = free_ports(1, 14500)
    process = Process(directory / "moto")
    server = [str(tools / "moto_server"), "--host", LOOPBACK, "--port", str(port)]
    process.start(["env", "AWS_EC2_METADATA_DISABLED=true", *server], port)
    process.wait_until_listening()
    return {"WEIR_TEST_AWS": f"http://{LOOPBACK}:{port}", "WEIR_TEST_PYTHON": str(tools / "python")}
