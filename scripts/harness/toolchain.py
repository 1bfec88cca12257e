"""What building weir and checking its scripts needs."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Literal

from harness import Failure
from harness.system import (
    CHECKOUT,
    cached,
    conda_package,
    install_packages,
    make_venv,
    require_programs,
    run,
    say,
    succeeds,
)


def require_rust() -> None:
    if not shutil.which("cargo"):
        raise Failure("Install Rust with rustup, then run this again.")
    if not (succeeds("cargo", "fmt", "--version") and succeeds("cargo", "clippy", "--version")):
        if not shutil.which("rustup"):
            raise Failure("Install rustfmt and clippy, then run this again.")
        run("rustup", "component", "add", "rustfmt", "clippy")
    # librdkafka is compiled from source, against the system's OpenSSL.
    require_programs({"cc": "gcc", "c++": "g++", "make": "make", "pkg-config": "pkg-config"})
    if not succeeds("pkg-config", "--exists", "openssl"):
        install_packages("libssl-dev")


def cargo_deny() -> Path:
    return conda_package("cargo-deny", "0.19") / "bin" / "cargo-deny"


def build_weir(profile: Literal["debug", "release"]) -> Path:
    # With a test among its targets, a debug build has the tests' features, and reuses their build.
    option = "--release" if profile == "release" else "--test=general"
    return _build(option) / profile / "weir"


def build_example(name: str, *options: str) -> Path:
    return _build(f"--example={name}", *options) / "debug" / "examples" / name


def _build(*options: str) -> Path:
    """Gives the target directory."""
    require_rust()
    say("Building weir")
    manifest = f"--manifest-path={CHECKOUT / 'Cargo.toml'}"
    run("cargo", "build", "--locked", manifest, *options)
    metadata = json.loads(run("cargo", "metadata", "--no-deps", "--format-version=1", manifest))
    return Path(metadata["target_directory"])


def python_tools() -> Path:
    """The `bin` directory of an environment that holds scripts/requirements.txt."""
    requirements = CHECKOUT / "scripts" / "requirements.txt"

    def install(directory: Path) -> None:
        say("Installing the Python tools")
        make_venv(directory, "--requirement", requirements)

    digest = hashlib.sha256(requirements.read_bytes() + sys.version.encode()).hexdigest()[:8]
    return cached(f"python-tools-{digest}", install) / "bin"


def run_with_tools(module: str) -> None:
    """Becomes the module, in the environment that has the brokers' clients and the terminal."""
    python = str(python_tools() / "python")
    environment = {**os.environ, "PYTHONPATH": str(CHECKOUT / "scripts")}
    os.execve(python, [python, "-m", module, *sys.argv[1:]], environment)
