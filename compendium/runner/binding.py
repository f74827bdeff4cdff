"""Gives each task an environment that works on this host, and refuses a task that has none."""

import os
from collections.abc import Mapping
from importlib.util import find_spec

from compendium.compiler.bindings import (
    BINDINGS,
    WITH_SHELL,
    cheapest,
    check_name,
    is_plain,
    outside_servers,
    refuse,
    server_variables,
    unmet,
)
from compendium.environments.machines import HOSTS, SIMULATOR, Hosts
from compendium.environments.tools.browser import why_no_browser
from compendium.grading.context import Fault, InvalidTask
from compendium.grading.machines import Room, set_up
from compendium.grading.tree import from_json
from compendium.models.endpoint import endpoint_url
from compendium.spec.public import ToolInterface
from compendium.spec.rooms import room_of
from compendium.spec.task import TaskSpec


def read_servers(servers: Mapping[str, str] | None) -> dict[str, tuple[str, str | None]]:
    """Each server's URL and key. A dataset cannot choose where this host connects, or which key it sends."""
    for url in (servers or {}).values():
        endpoint_url(url, "")
    return {name: (url, os.environ.get(server_variables(name)[1])) for name, url in (servers or {}).items()}


def sandbox_named(binding: str | None) -> str | None:
    """The real sandbox that `--binding` names, if it names one."""
    if binding is not None and binding not in BINDINGS:
        check_name(binding, tuple(name for name in HOSTS.names() if name != SIMULATOR))
    return None if binding in BINDINGS else binding


class Binder:
    def __init__(
        self, hosts: Hosts, asked: str | None, servers: Mapping[str, object], agent: str, has_user_model: bool = False
    ) -> None:
        self.hosts, self.servers, self.agent, self.has_user_model = hosts, servers, agent, has_user_model
        self.asked = "sandbox" if sandbox_named(asked) or (agent == "command" and not asked) else asked
        self.used: set[str] = set()
        self.first_with: dict[tuple[str, str], tuple[TaskSpec, ToolInterface]] = {}
        """For each set of tools, a task that has it."""
        self._last: tuple[TaskSpec | None, str] = None, "none"

    def place(self, spec: TaskSpec) -> str:
        """Its binding, with the name of the sandbox in place of `sandbox`."""
        if self._last[0] is not spec:
            binding = self.asked or cheapest(spec)
            if binding == "sandbox":
                room, may_simulate = room_of(spec.public()), not (self.asked or self.hosts.is_named)
                real = self.hosts.first_real(room)
                simulated = (
                    not real and may_simulate and not (unmet(spec, SIMULATOR) or self.hosts.unmet(SIMULATOR, room))
                )
                binding = real or (SIMULATOR if simulated else binding)
            self._last = spec, binding
        return self._last[1]

    def __call__(self, spec: TaskSpec) -> str:
        return place if (place := self.place(spec)) in BINDINGS else "sandbox"

    def _hosts_lack(self, names: list[str], room: Room) -> str:
        return " ".join(
            f"{name}: {', '.join(self.hosts.unmet(name, room) or ['it lacks what the task needs'])}." for name in names
        )

    def _beyond_simulator(self, spec: TaskSpec, room: Room) -> list[str]:
        """Right work can fail in a subset of a shell, so the oracle is tried there first."""
        try:
            with self.hosts[SIMULATOR].open(room) as machine:
                set_up(machine, room)
                met: list[str] = []
                for step in spec.solution(len(spec.steps) - 1) or ():
                    machine.place(from_json(step["files"]))
                    met += [name for command in step["commands"] for name in machine.run(command, 60).unsupported]
        except (Fault, InvalidTask, OSError) as error:
            return [f"its set-up fails in the simulator ({error.args[-1]})"]
        return [f"its solution uses what the simulator lacks: {', '.join(met)}"] if met else []

    def _without_place(self, spec: TaskSpec) -> list[str]:
        place, room = self.place(spec), room_of(spec.public())
        if place == "sandbox":
            tried = [*self.hosts.real, *[SIMULATOR] * (not self.asked and not self.hosts.is_named)]
            return [f"no sandbox can hold its workspace ({self._hosts_lack(tried, room).rstrip('.')})"]
        if place != SIMULATOR or unmet(spec, SIMULATOR):
            return []
        return [f"simulator: {why}" for why in self.hosts.unmet(SIMULATOR, room)] or self._beyond_simulator(spec, room)

    def unserved(self, spec: TaskSpec) -> list[str]:
        return [
            f"it needs the server {name!r}. Give --server {name}={url}"
            for name, url in outside_servers(spec).items()
            if name not in self.servers
        ]

    def _without_tools(self, tools: ToolInterface) -> list[str]:
        reasons = []
        if (tools.served_by == "mcp" or self.agent == "command") and find_spec("mcp") is None:
            reasons.append("its tools need MCP. Install Compendium with its `mcp` extra")
        return reasons + ([why] if tools.served_by == "browser" and (why := why_no_browser()) else [])

    def _unfit_for_agent(self, spec: TaskSpec) -> list[str]:
        user, is_outside = spec.requirements.user, self.agent == "command"
        unfit = {
            "an outside agent needs a real sandbox": is_outside and self(spec) != "sandbox",
            "an outside agent cannot be given a simulated user": is_outside and user,
            "an outside agent cannot be given images": is_outside and any(step.images for step in spec.steps),
            "a model must play its user. Give --user-model NAME and --user-base-url URL": (
                user and self.agent == "chat" and not (spec.private.user_script or self.has_user_model)
            ),
        }
        return [reason for reason, applies in unfit.items() if applies]

    def ungradable(self, spec: TaskSpec) -> list[str]:
        if all("machine" not in check.verifier.requirements()[0] for check in spec.private.checks):
            return []
        room = room_of(spec.public())
        if self.hosts.first_real(room) or not (self.hosts.is_named or self.hosts.unmet(SIMULATOR, room)):
            return []
        return [f"no sandbox can run its tests ({self._hosts_lack(self.hosts.real, room).rstrip('.')})"]

    def check(self, spec: TaskSpec) -> None:
        if not self.asked and is_plain(spec):
            return
        self.used.add(self.place(spec))
        reasons = unmet(spec, self(spec)) + self._unfit_for_agent(spec) + self.unserved(spec)
        for tools in spec.requirements.tools:
            if (tools.name, tools.served_by) not in self.first_with or tools.served_by != "browser":
                reasons += self._without_tools(tools)
            self.first_with.setdefault((tools.name, tools.served_by), (spec, tools))
        placeless = self._without_place(spec) if self(spec) in WITH_SHELL else []
        refuse(spec, reasons + (placeless or self.ungradable(spec)))
