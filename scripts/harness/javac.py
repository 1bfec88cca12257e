"""Java sources of the tests, compiled into the cache."""

import hashlib
from pathlib import Path

from harness.system import cached, require_programs, run, say


def compiled(name: str, sources: Path, classpath: str) -> Path:
    """A directory holding the classes of every `.java` file under `sources`."""
    files = sorted(sources.rglob("*.java"))
    digest = hashlib.sha256(classpath.encode())
    for file in files:
        digest.update(f"\0{file.relative_to(sources)}\0".encode() + file.read_bytes())

    def build(directory: Path) -> None:
        require_programs({"javac": "default-jdk-headless"})
        say(f"Compiling the {name} classes")
        # Some jars carry annotation processors, which javac would otherwise run.
        run("javac", "-proc:none", "-encoding", "UTF-8", "-cp", classpath, "-d", directory, *files)

    return cached(f"{name}-classes-{digest.hexdigest()[:8]}", build)
