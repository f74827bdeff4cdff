"""Finds the host's files that a program needs in order to start."""

import os
import re
import shutil
import subprocess
from pathlib import Path

_PARTS = ("bin", "lib", "lib64", "pyvenv.cfg")
"""Of a Python or a virtual environment. The folder that holds them may be a home or a project, and so be private."""
_OF_ENVIRONMENTS = {*_PARTS, "include", "share", "etc", "src", "man", "CACHEDIR.TAG", ".gitignore", ".lock"}


def behind_shim(program: str) -> str:
    """A version manager's shim is a script that needs its manager, which knows the program that it stands for."""
    folder = Path(program).parent
    name = folder.parent.name.lstrip(".")
    manager = folder.name == "shims" and (shutil.which(name, path=folder.parent / "bin") or shutil.which(name))
    if not manager:
        return program
    told = subprocess.run([manager, "which", Path(program).name], capture_output=True, text=True).stdout.strip()
    return told if os.path.isfile(told) else program


def _parts(prefix: Path) -> list[Path]:
    return [prefix / name for name in _PARTS if (prefix / name).exists()]


def _python_or_file(program: Path) -> list[Path]:
    prefix = program.parent.parent
    is_its_own = prefix.resolve() == program.resolve().parent.parent and prefix != prefix.parent
    return [program, *(_parts(prefix) if is_its_own and any(prefix.glob("lib/python3*/os.py")) else ())]


def _made_from(folder: Path) -> list[Path]:
    """Each link on the way from a virtual environment to its Python."""
    hops = [folder / "bin" / "python"]
    if not hops[0].is_symlink():
        settings = dict(re.findall(r"^(\w+) *= *(.*)$", os.fsdecode((folder / "pyvenv.cfg").read_bytes()), re.M))
        hops.append(Path(settings.get("executable") or os.path.join(settings.get("home", "/usr/bin"), "python3")))
    while hops[-1].is_symlink() and hops[-1].exists():
        hops.append(hops[-1].parent / hops[-1].readlink())
    return [path for hop in (*hops, hops[-1].resolve()) if (path := Path(os.path.normpath(hop))).exists()]


def installation(program: Path) -> list[Path]:
    """A virtual environment and the Python that it was made from, a Python, or else the one file."""
    for folder in (program.parent.parent, program.resolve().parent.parent):
        if (folder / "pyvenv.cfg").exists():
            own = [folder] if _OF_ENVIRONMENTS.issuperset(os.listdir(folder)) else _parts(folder)
            return [*own, program.resolve(), *(path for hop in _made_from(folder) for path in _python_or_file(hop))]
    return _python_or_file(program.resolve())
