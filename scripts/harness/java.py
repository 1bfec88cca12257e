"""Java, and jars from Maven Central."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from harness import Failure
from harness.system import cached, require_programs, run, say

OLDEST_JAVA = 17

# Services here live for minutes on a small machine: start-up time matters, peak speed does not.
QUICK_START = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
)
# For a broker that is timed: the collector of Kafka's own launcher, and the optimising compiler.
PEAK_SPEED = ("-XX:+UseG1GC", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true")


def require_java() -> None:
    require_programs({"java": "default-jre-headless", "keytool": "default-jre-headless"})
    found = re.search(r"\d+", run("java", "--version"))
    if not found or int(found.group()) < OLDEST_JAVA:
        raise Failure(f"Put Java {OLDEST_JAVA} or newer first on PATH.")


def jars(name: str, artifacts: Sequence[str], without_group: str | None = None) -> Path:
    """A directory holding each `group:artifact:version` and all that it depends on."""
    pom = _pom(artifacts, without_group)

    def download(directory: Path) -> None:
        require_programs({"mvn": "maven"})
        say(f"Downloading the {name} jars")
        (directory / "pom.xml").write_text(pom)
        run(
            *("mvn", "--batch-mode", "--quiet", "--file", directory / "pom.xml"),
            "dependency:copy-dependencies",
            "-DincludeScope=runtime",
            f"-DoutputDirectory={directory}",
        )

    return cached(f"{name}-jars-{hashlib.sha256(pom.encode()).hexdigest()[:8]}", download)


def _pom(artifacts: Sequence[str], without_group: str | None) -> str:
    exclusion = f"<exclusion><groupId>{without_group}</groupId><artifactId>*</artifactId>"
    exclusions = f"<exclusions>{exclusion}</exclusion></exclusions>" if without_group else ""
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId>"
        f"<version>{version}</version>{exclusions}</dependency>"
        for group, artifact, version in (each.split(":") for each in artifacts)
    )
    return (
        "<project><modelVersion>4.0.0</modelVersion><groupId>weir</groupId>"
        "<artifactId>jars</artifactId><version>0</version>"
        f"<dependencies>{dependencies}</dependencies></project>"
    )
