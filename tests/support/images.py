"""An image with what our verifiers and tools need. The engine may have no network, so it is made of this machine's."""

import fcntl
import hashlib
import re
import subprocess
import sys
import tarfile
import tempfile
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from tests.support.needs import docker_image, need, program

LIBRARIES = ("aiohttp", "math-verify", "mcp", "orjson", "playwright", "pydantic")


def _with_dependencies(name, extras=("",), found=None):
    found = {} if found is None else found
    with suppress(metadata.PackageNotFoundError):
        found[name] = metadata.distribution(name)
        for wanted in map(Requirement, found[name].requires or ()):
            applies = not wanted.marker or any(wanted.marker.evaluate({"extra": extra}) for extra in extras)
            if applies and wanted.name not in found:
                _with_dependencies(wanted.name, ("", *wanted.extras), found)
    return found


def _chromium(driver):
    programs = [path for path in Path("/usr/lib/chromium").glob("*") if path.is_file()]
    need(programs, "Debian's chromium")
    plugged = [*Path("/usr/lib").glob("*/libsoftokn3.so"), *Path("/usr/lib").glob("*/libfreebl*3.so")]
    linked = subprocess.run(["ldd", driver, *programs, *plugged], capture_output=True, text=True).stdout
    fonts = list(Path("/usr/share/fonts").rglob("*.ttf"))[:1]
    return {*map(Path, re.findall(r"=> (/\S+)", linked)), *plugged, *fonts, Path("/usr/lib/chromium")}


def _build(name, packages):
    site = f"usr/local/lib/python{sys.version_info.major}.{sys.version_info.minor}/dist-packages"
    changes = ["ENV PATH=/usr/lib/chromium:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]
    container = subprocess.check_output(["docker", "create", docker_image(), "true"], text=True).strip()
    try:
        with (
            subprocess.Popen(["docker", "cp", "-", f"{container}:/"], stdin=subprocess.PIPE) as copy,
            tarfile.open(fileobj=copy.stdin, mode="w|", dereference=True, bufsize=1 << 20) as archive,
        ):
            for package in packages.values():
                for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                    archive.add(package.locate_file(top), f"{site}/{top}")
            for path in _chromium(packages["playwright"].locate_file("playwright/driver/node")):
                archive.add(path, str(path.parent.resolve() / path.name).lstrip("/"))
        subprocess.run(["docker", "commit", "-c", *changes, container, name], check=True, capture_output=True)
    finally:
        subprocess.run(["docker", "rm", container], capture_output=True)


@cache
def full_image():
    program("chromium")
    packages = {}
    for library in LIBRARIES:
        _with_dependencies(library, found=packages)
    pins = sorted(f"{name}=={package.version}" for name, package in packages.items())
    name = f"compendium-test:{hashlib.sha256(repr((docker_image(), pins)).encode()).hexdigest()[:12]}"
    with Path(tempfile.gettempdir(), "compendium-test-image.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if subprocess.run(["docker", "image", "inspect", name], capture_output=True).returncode:
            release = subprocess.check_output(
                ["docker", "run", "--rm", "--network=none", docker_image(), "python3", "-V"]
            )
            need(
                f"{sys.version_info.major}.{sys.version_info.minor}." in release.decode(),
                "the image's release of Python",
            )
            _build(name, packages)
    return name
