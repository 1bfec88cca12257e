"""The cache directory, running commands, and installing what the system lacks."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness import Failure

CHECKOUT = Path(__file__).resolve().parents[2]


def cache_dir() -> Path:
    if chosen := os.environ.get("WEIR_TEST_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weir-dev"


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(*command: str | Path) -> str:
    """Returns the command's standard output; the rest is shown only if it fails."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise Failure(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Keeps two scripts from installing or starting the same thing at once."""
    path = cache_dir() / "locks" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def cached(name: str, build: Callable[[Path], None], within: Path | None = None) -> Path:
    """A directory in the cache, built once. An interrupted build starts over."""
    directory = (within or cache_dir()) / name
    marker = directory / ".complete"
    with locked(name):
        if not marker.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir(parents=True)
            build(directory)
            marker.touch()
    return directory


def npm_package(name: str, version: str) -> Path:
    def install(directory: Path) -> None:
        require_programs({"npm": "npm"})
        say(f"Installing {name}")
        run("npm", "install", "--prefix", directory, "--ignore-scripts", f"{name}@{version}")

    require_programs({"node": "nodejs"})
    return cached(f"{name}-{version}", install) / "node_modules" / name


def conda_package(
    name: str, version: str, within: Path | None = None, also: Sequence[str] = ()
) -> Path:
    """The prefix of an environment that holds it, and the packages in `also`."""

    def install(directory: Path) -> None:
        if not shutil.which("micromamba"):
            raise Failure(f"Install micromamba, which fetches {name} from conda-forge.")
        say(f"Installing {name} {version}")
        run(
            *("micromamba", "create", "--yes", "--quiet", "--prefix", directory / "env"),
            *("--override-channels", "--channel", "conda-forge", f"{name}={version}", *also),
        )

    return cached(f"{name}-{version}", install, within) / "env"


def require_programs(debian_packages: Mapping[str, str]) -> None:
    """Takes a map from each program to the Debian package that provides it."""
    missing = {package for name, package in debian_packages.items() if not shutil.which(name)}
    if missing:
        install_packages(*sorted(missing))


def make_venv(directory: Path, *requirements: str | Path) -> None:
    """`requirements` are arguments of `pip install`."""
    if not succeeds(sys.executable, "-c", "import ensurepip"):
        install_packages("python3-venv")
    run(sys.executable, "-m", "venv", directory)
    run(directory / "bin" / "pip", "install", "--quiet", *requirements)


def install_packages(*packages: str) -> None:
    names = " ".join(packages)
    if not shutil.which("apt-get"):
        raise Failure(f"Install your system's equivalent of these Debian packages: {names}")
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    if os.geteuid() != 0:
        if not succeeds("sudo", "-n", "true"):
            raise Failure(f"Some packages are missing. Run: sudo apt-get install {names}")
        apt = ["sudo", "-n", *apt]
    say(f"Installing {names}")
    with locked("apt"):
        run(*apt, "update")
        run(*apt, "install", "--yes", "--no-install-recommends", *packages)


def succeeds(*command: str) -> bool:
    try:
        run(*command)
    except (Failure, FileNotFoundError):
        return False
    return True


def exit_with(main: Callable[[], None]) -> None:
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
