"""The files of a release. Its binary needs no library but the system's C library."""

import gzip
import hashlib
import json
import os
import platform
import re
import shutil
import sys
import tarfile
from pathlib import Path

from harness import Failure
from harness.system import CHECKOUT, cache_dir, cached, conda_package, require_programs, run, say
from harness.toolchain import require_rust

# That of RHEL 7. A bastion is often the oldest machine that a team has.
GLIBC = "2.17"
CARGO_DEB = "3.8.0"
MANIFEST = CHECKOUT / "Cargo.toml"
FEATURES = "--features=ssl-vendored"
COMPLETIONS = {"bash": "weir.bash", "zsh": "_weir", "fish": "weir.fish"}
IS_LINUX = sys.platform == "linux"


def build_release(into: Path) -> list[Path]:
    require_rust()
    require_programs({"perl": "perl"})
    version = run("cargo", "pkgid", f"--manifest-path={MANIFEST}").strip().rpartition("@")[2]
    target = run("rustc", "--print=host-tuple").strip()
    # Cargo.toml tells cargo-deb to look for the files here.
    contents = CHECKOUT / "target" / "dist"
    shutil.rmtree(contents, ignore_errors=True)
    _assemble(contents, _build(target), target)
    into.mkdir(parents=True, exist_ok=True)
    files = [_archive(contents, into, f"weir-{version}-{target}")]
    if IS_LINUX:
        files.append(_deb(into))
    sums = "".join(f"{hashlib.sha256(it.read_bytes()).hexdigest()}  {it.name}\n" for it in files)
    (into / "SHA256SUMS").write_text(sums)
    return [*files, into / "SHA256SUMS"]


def _build(target: str) -> Path:
    directory = cache_dir() / "dist-target"
    cargo_home = os.environ.get("CARGO_HOME", Path.home() / ".cargo")
    variables = [f"RUSTFLAGS=--remap-path-prefix={cargo_home}=cargo"]
    variables += _old_glibc_toolchain(target) if IS_LINUX else []
    say("Building weir")
    options = (f"--manifest-path={MANIFEST}", f"--target={target}", f"--target-dir={directory}")
    # Without this, conda-forge's compiler makes the binary look for libraries beside the compiler.
    linking = ["--", "-Clink-arg=-specs=builtin.specs"] if IS_LINUX else []
    command = ("cargo", "rustc", "--bin=weir", "--release", "--locked", FEATURES)
    run("env", *variables, *command, *options, *linking)
    weir = directory / target / "release" / "weir"
    if IS_LINUX:
        _check_portable(weir)
    return weir


def _old_glibc_toolchain(target: str) -> list[str]:
    machine = platform.machine()
    system = "linux-64" if machine == "x86_64" else f"linux-{machine}"
    prefix = conda_package(f"gxx_impl_{system}", "14", also=[f"sysroot_{system}={GLIBC}"])
    tool = prefix / "bin" / f"{machine}-conda-linux-gnu"
    linker = f"CARGO_TARGET_{target.upper().replace('-', '_')}_LINKER"
    return [f"CC={tool}-gcc", f"CXX={tool}-g++", f"AR={tool}-ar", f"{linker}={tool}-gcc"]


def _check_portable(weir: Path) -> None:
    headers = run("objdump", "--private-headers", weir)
    of_glibc = re.compile(r"(ld-linux|lib(c|m|dl|rt|pthread|util|gcc_s)\.so)")
    if others := [it for it in re.findall(r"NEEDED +(\S+)", headers) if not of_glibc.match(it)]:
        raise Failure(f"The binary needs {', '.join(others)}.")
    newest = max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", headers))
    if newest > int(GLIBC.partition(".")[2]):
        raise Failure(f"The binary needs glibc 2.{newest}, and not only {GLIBC}.")
    if re.search(r"R(UN)?PATH", headers):
        raise Failure("The binary looks for libraries in a directory of this machine.")


def _assemble(contents: Path, weir: Path, target: str) -> None:
    (contents / "completions").mkdir(parents=True)
    for file in (weir, *(CHECKOUT / it for it in ("README.md", "CHANGELOG.md", "LICENSE"))):
        shutil.copy(file, contents)
    for folder in ("docs", "screenshots", "config"):
        shutil.copytree(CHECKOUT / folder, contents / folder)
    for shell, name in COMPLETIONS.items():
        (contents / "completions" / name).write_text(run(weir, "completions", shell))
    run(weir, "man", contents / "man1")
    for page in list((contents / "man1").iterdir()):
        Path(f"{page}.gz").write_bytes(gzip.compress(page.read_bytes(), mtime=0))
        page.unlink()
    (contents / "THIRD-PARTY-LICENSES").write_text(_licences(target))


def _licences(target: str) -> str:
    """The licence files of every crate that is built in, and of the C libraries within them."""
    options = ("--locked", f"--manifest-path={MANIFEST}", FEATURES)
    tree = run("cargo", "tree", *options, f"--target={target}", "--edges=no-dev", "--prefix=none")
    used = {tuple(line.split()[:2]) for line in tree.splitlines()[1:]}
    metadata = run(
        "cargo", "metadata", *options, f"--filter-platform={target}", "--format-version=1"
    )
    users: dict[str, list[str]] = {}
    for crate in json.loads(metadata)["packages"]:
        if (crate["name"], f"v{crate['version']}") in used:
            root = Path(crate["manifest_path"]).parent
            files = [it for it in (*root.glob("*"), *root.glob("*/*")) if it.is_file()]
            named = [it for it in files if re.match("LICEN[CS]E|COPYING|NOTICE", it.name)]
            texts = [it.read_text(errors="replace") for it in sorted(named)]
            for text in texts or [f"Under the licence {crate['license']}."]:
                users.setdefault(text.strip(), []).append(f"{crate['name']} {crate['version']}")
    return "".join(f"{'=' * 80}\n{', '.join(names)}\n\n{text}\n\n" for text, names in users.items())


def _archive(contents: Path, into: Path, name: str) -> Path:
    def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    path = into / f"{name}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        archive.add(contents, name, filter=without_owner)
    return path


def _deb(into: Path) -> Path:
    def install(directory: Path) -> None:
        say("Installing cargo-deb")
        options = ("--locked", f"--version={CARGO_DEB}", f"--root={directory}")
        run(
            "env",
            "-u",
            "CARGO_TARGET_DIR",
            "CARGO_PROFILE_RELEASE_LTO=off",
            "CARGO_PROFILE_RELEASE_OPT_LEVEL=1",
            "cargo",
            "install",
            *options,
            "cargo-deb",
        )

    tool = cached(f"cargo-deb-{CARGO_DEB}", install) / "bin" / "cargo-deb"
    options = ("--no-build", "--no-strip", "--locked", f"--manifest-path={MANIFEST}")
    # It reads a path that starts with "target/" as one within this directory.
    made = run(
        "env", f"CARGO_TARGET_DIR={CHECKOUT / 'target'}", tool, *options, f"--output={into}/"
    )
    return Path(made.splitlines()[-1])
