"""Opens live workspaces on a Docker engine. One container needs no Compose, and so starts in a fraction of the time."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from compendium.compiler.targets.harbor.containers import DEFAULT_IMAGE
from compendium.environments.docker_backend import mounts_for_agent
from compendium.environments.docker_engine import Engine, owner_labels
from compendium.environments.live import compose
from compendium.environments.live.cleanup import CleanupOnDeath
from compendium.environments.live.container import LiveContainer, Surroundings
from compendium.environments.live.programs import Docker, image_name, write_context
from compendium.grading.faults import Fault
from compendium.grading.sandbox.machines import WorkspaceSpec
from compendium.grading.sandbox.tree import Entry, Tree, from_json, to_tar
from compendium.spec.live import COMPOSE_FILE, Live, filled

_PROJECT, _SERVICE = "com.docker.compose.project", "com.docker.compose.service"
_MOST_PROCESSES = 8192


def _has_compose(workspace: WorkspaceSpec) -> bool:
    return f"/{COMPOSE_FILE}" in workspace.build


def _has_dockerfile(workspace: WorkspaceSpec) -> bool:
    return "/Dockerfile" in workspace.build


class LiveSandbox:
    """`passed` are the host's variables that a task may read."""

    def __init__(self, image: str | None, passed: Mapping[str, str]) -> None:
        self._engine = Engine()
        self._docker = Docker(self._engine)
        self._default = image or DEFAULT_IMAGE
        self._passed = passed
        self._programs: dict[tuple[str, ...], list[str]] = {}
        self._cleanup = CleanupOnDeath() if os.name == "posix" else None

    @cached_property
    def _has_bridge(self) -> bool:
        with self._engine.asked():
            return any(network["Name"] == "bridge" for network in self._engine.api.networks(names=["bridge"]))

    @cached_property
    def _cores(self) -> int:
        with self._engine.asked():
            return int(self._engine.api.info()["NCPU"])

    def makes_network(self, workspace: WorkspaceSpec) -> bool:
        """Return whether it takes one of the engine's few ranges of addresses."""
        return _has_compose(workspace) or not self._has_bridge

    def unmet(self, workspace: WorkspaceSpec) -> list[str]:
        """An image is built when it is first needed, and one that cannot be is a fault of that task alone."""
        argv = ("compose", "version") if _has_compose(workspace) else ("--version",)
        if argv not in self._programs:
            try:
                self._docker.run(argv, 60, "no_sandbox")
                self._programs[argv] = []
            except Fault as fault:
                self._programs[argv] = [f"`docker {' '.join(argv)}` fails ({fault.args[1]})"]
        return self._programs[argv]

    def _image(self, workspace: WorkspaceSpec, live: Live) -> str:
        if live.image or not _has_dockerfile(workspace):
            return str(self._engine.image(live.image or workspace.image or self._default)["Id"])
        name = image_name(workspace)

        def build() -> None:
            with tempfile.TemporaryDirectory(prefix="compendium-") as folder:
                write_context(workspace, context := Path(folder, "environment"))
                argv = ["build", "--force-rm", "--tag", name, str(context)]
                self._docker.run(argv, live.build_seconds, "build_failed")

        self._docker.build_once([name], build)
        return name

    def _network_switch(self, id: str, network: str) -> Callable[[bool], None]:
        is_on = True

        def set_network(wanted: bool) -> None:
            nonlocal is_on
            if wanted != is_on and network != "none":
                api = self._engine.api
                with self._engine.asked():
                    (api.connect_container_to_network if wanted else api.disconnect_container_from_network)(id, network)
                is_on = wanted

        return set_network

    def _start_one(
        self, workspace: WorkspaceSpec, live: Live, binds: list[dict[str, Any]], stack: ExitStack
    ) -> tuple[str, Callable[[bool], None]]:
        engine, image = self._engine, self._image(workspace, live)
        network = "none"
        if workspace.network or live.switches_network:
            network = "bridge" if self._has_bridge else stack.enter_context(engine.network())
        host = {"network_mode": network, "ipc_mode": "shareable", "pids_limit": _MOST_PROCESSES, "mounts": binds}
        host |= {"security_opt": [], "nano_cpus": int((live.cpus or 0) * 1e9), "mem_limit": (live.memory_mb or 0) << 20}
        env = filled(workspace.env, self._passed)
        # As with Compose, an image's own health check must pass first.
        settings = {"command": compose.KEEP_ALIVE, "environment": env, "user": None, "healthcheck": None}
        id = stack.enter_context(engine.created(image, host, **settings))
        folders: Tree = dict.fromkeys(compose.LOG_FOLDERS.values(), Entry("folder", b"", 0o777))
        set_network = self._network_switch(id, network)
        with engine.asked():
            if live.workdir and not engine.mode_of(id, live.workdir):
                folders[live.workdir] = Entry("folder", b"", 0o755)
            engine.api.put_archive(id, "/", to_tar(folders))
            set_network(workspace.network)
            engine.api.start(id)
            while (state := engine.api.inspect_container(id)["State"]).get("Health", {}).get("Status") == "starting":
                engine.wait(0.2)
        if state.get("Health", {}).get("Status") == "unhealthy":
            raise Fault("environment_failed", "its image's own health check fails")
        return id, set_network

    @contextmanager
    def open(self, workspace: WorkspaceSpec, mounts: Sequence[str] | None = None) -> Iterator[LiveContainer]:
        """Start a workspace, and wait until it is healthy. `mounts` are paths of the host for an outside agent."""
        engine = self._engine
        live = Live.model_validate(workspace.live)  # A separate verifier's has not been checked yet.
        live = live.model_copy(update={"cpus": live.cpus and min(live.cpus, self._cores)})
        project = f"compendium-{uuid.uuid4().hex[:16]}"

        def service(name: str) -> str | None:
            with engine.asked():
                found = engine.api.containers(
                    all=True, filters={"label": [f"{_PROJECT}={project}", f"{_SERVICE}={name}"]}
                )
            return found[0]["Id"] if found else None

        with ExitStack() as stack:
            binds, socket_folder = mounts_for_agent(mounts, stack)
            if _has_compose(workspace):
                scratch = tempfile.TemporaryDirectory(prefix="compendium-", ignore_cleanup_errors=True)
                folder = Path(os.path.realpath(stack.enter_context(scratch)))
                stack.callback(engine.remove_all, f"{_PROJECT}={project}")
                env = filled(workspace.env, self._passed)
                compose.start(self._docker, project, owner_labels(), workspace, live, env, self._passed, folder, binds)
                id = str(service(compose.MAIN))
                stack.enter_context(engine.watched(id))
                set_network = self._network_switch(id, "none")
            else:
                id, set_network = self._start_one(workspace, live, binds, stack)
            around = Surroundings(workspace, live, self._passed, service, set_network, self.open, socket_folder)
            with engine.asked():
                container = LiveContainer(engine, id, around, stack)
            if live.image and not (_has_compose(workspace) or _has_dockerfile(workspace)):
                loose = {
                    f"{workspace.workdir.rstrip('/')}{path}": one for path, one in from_json(workspace.build).items()
                }
                container.place(container.in_workdir(loose))
            if problem := container.wait_until_healthy(live.health_check):
                raise Fault("environment_failed", problem)
            yield container

    def close(self) -> None:
        self._docker.close()
        self._engine.close()
        if cleanup := self._cleanup:
            self._cleanup = None
            cleanup.dismiss()
