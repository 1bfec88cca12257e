"""No process: the Kinesis Client Library, for tests to run workers with."""

from pathlib import Path

from harness.java import jars, require_java

VERSIONS = {"2": "2.7.1", "3": "3.5.1"}


def start(_directory: Path) -> dict[str, str]:
    require_java()
    environment = {}
    for major, version in VERSIONS.items():
        artifacts = [
            f"software.amazon.kinesis:amazon-kinesis-client:{version}",
            "org.slf4j:slf4j-simple:2.0.17",
        ]
        environment[f"WEIR_TEST_KCL{major}_CLASSPATH"] = f"{jars(f'kcl{major}', artifacts)}/*"
    return environment
