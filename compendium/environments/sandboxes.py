"""Finds a sandbox that works on this machine."""

import os
from collections.abc import Callable, Iterable

from compendium.compiler.targets.harbor.containers import DEFAULT_IMAGE
from compendium.errors import CompendiumError
from compendium.grading.context import Fault, Services
from compendium.grading.execution import Executor
from compendium.grading.grader import Grader
from compendium.grading.registry import Registry, RegistryError
from compendium.grading.reply import Reply
from compendium.grading.sandbox import Sandbox

Opener = Callable[[str | None, tuple[str, ...]], Sandbox]
"""Is given the image that the user named, and folders that no program may see. Raises `Fault` or `OSError`."""

SANDBOXES: Registry[Opener] = Registry(
    "sandbox",
    {
        "bubblewrap": "compendium.environments.sandboxes:open_bubblewrap",
        "docker": "compendium.environments.sandboxes:open_docker",
    },
    group="compendium.sandboxes",
)


def open_bubblewrap(image: str | None, private: tuple[str, ...]) -> Sandbox:
    from compendium.environments.bubblewrap import Bubblewrap

    if image:
        raise Fault("no_sandbox", "it runs no image. Leave --sandbox-image out")
    return Bubblewrap(private)


def open_docker(image: str | None, private: tuple[str, ...]) -> Sandbox:
    from compendium.environments.docker import Docker

    return Docker(image or DEFAULT_IMAGE)


def _try_out(executor: Executor, packages: Iterable[str] = ()) -> None:
    """Grade one small program, which imports `packages`. Raises `Fault`."""
    code = "".join(f"import {name}\n" for name in packages) + "works = True"
    settings = {"tests": "assert works", "names": ["works"], "packages": list(packages), "seconds": 60}
    verdict = Grader("code", "file", "function", 1, settings).grade(
        Reply(files={"answer.txt": code}), Services(executor)
    )
    if verdict.reward != 1:
        executor.close()
        raise Fault(verdict.reason, verdict.detail or verdict.reason)


def open_one(name: str, image: str | None, packages: Iterable[str] = (), private: Iterable[str] = ()) -> Executor:
    """Raises `Fault`."""
    hidden = tuple(map(os.path.realpath, (*private, os.path.expanduser("~"))))
    executor = Executor(SANDBOXES[name](image, hidden))
    _try_out(executor, sorted(packages))
    return executor


def open_sandbox(
    name: str | None, image: str | None = None, packages: Iterable[str] = (), private: Iterable[str] = ()
) -> Executor:
    """The sandbox of that name, or the first that works."""
    problems = []
    for candidate in [name] if name else ["docker"] if image else SANDBOXES.bundled:
        try:
            return open_one(candidate, image, packages, private)
        except RegistryError as error:
            raise CompendiumError(f"--sandbox: {error}") from None
        except Fault as fault:
            problems.append(f"{candidate}: {fault.args[1].rstrip('.')}.")
        except OSError as error:
            problems.append(f"{candidate}: {error}.")
    raise CompendiumError(f"These tasks run code, and no sandbox works. {' '.join(problems)}")
