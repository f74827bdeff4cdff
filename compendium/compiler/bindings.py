"""Which environments meet a task's requirements, and the tools that each gives a model."""

import re
from typing import Any

from compendium.errors import CompendiumError, nearest
from compendium.grading.grader import WITHHELD
from compendium.grading.registry import RegistryError
from compendium.providers import PROVIDERS
from compendium.providers.toolset import function
from compendium.spec.lowering import BINDINGS as BINDINGS
from compendium.spec.public import PublicTask, ToolInterface
from compendium.spec.task import NO_REQUIREMENTS, TaskSpec

WITH_SHELL = ("simulator", "sandbox")
WITH_FILES = ("files", *WITH_SHELL)
SERVED = ("mcp", "openenv", "browser")
"""Tools that no provider class serves. They are listed when the attempt starts."""


_PATH = "Relative to the workspace."
WRITE_FILE = function(
    "write_file", "Write a text file in your workspace, replacing it if it exists.", path=_PATH, content=""
)
_FILE_TOOLS = [
    function("read_file", "Read a text file.", path=_PATH),
    WRITE_FILE,
    function("edit_file", "Replace a text that stands exactly once in a file.", path=_PATH, old="", new=""),
]
_LIST_FILES = function("list_files", "List every file in your workspace.")
_BASH = "Run a command in a new bash shell that starts in {workdir}. Files last between calls, and variables do not."
_SUBSET = (
    " This is a simulated subset of a shell: common file and text utilities work, with some flags missing, and there"
    " is no Python, compiler or network."
)


def is_plain(spec: TaskSpec) -> bool:
    """One prompt and one answer, with no environment."""
    needs, steps = spec.requirements, spec.steps
    if needs is not NO_REQUIREMENTS and (needs.capabilities or needs.workspace or needs.tools or needs.user):
        return False
    return len(steps) == 1 and not steps[0].files and steps[0].answer_kind != "state"


def _wants(task: PublicTask) -> dict[str, tuple[str, ...]]:
    """Each thing that the task requires, and the bindings that have it."""
    needs = task.requirements
    has, workspace = set(needs.capabilities), needs.workspace
    only_servers = any(tools.served_by == "mcp" for tools in needs.tools) and has == {"network"}
    graded_files = not needs.tools and any(step.answer_kind == "state" for step in task.steps)
    wants = {
        "its own tools": (needs.tools, BINDINGS[1:]),
        "a browser": ("browser" in has, BINDINGS[2:]),
        "files": ("filesystem" in has or graded_files or any(step.files for step in task.steps), WITH_FILES),
        "a shell": ("shell" in has, WITH_SHELL),
        "a workspace": (workspace, WITH_SHELL),
        "real processes": ("process" in has, ("sandbox",)),
        "a network": ("network" in has and not only_servers, ("sandbox",)),
        "an image": (workspace and (workspace.image or workspace.build_context or workspace.live), ("sandbox",)),
    }
    return {want: bindings for want, (wanted, bindings) in wants.items() if wanted}


def cheapest(spec: TaskSpec) -> str:
    """The simulator is only a subset of a shell, so it has to be asked for."""
    if is_plain(spec):
        return "none"
    wants = _wants(spec.public()).values()
    return next(name for name in BINDINGS if name != "simulator" and all(name in able for able in wants))


def bound(asked: str | None, spec: TaskSpec) -> str:
    return asked or cheapest(spec)


def unmet(spec: TaskSpec, binding: str) -> list[str]:
    """Every reason why the task cannot work in `binding`, on any machine."""
    needs, private = spec.requirements, spec.private
    lacking = [want for want, able in _wants(spec.public()).items() if binding not in able]
    reasons = [f"it needs {', '.join(lacking)}, which the binding `{binding}` lacks"] if lacking else []
    if ("browser" in needs.capabilities) != any(tools.served_by == "browser" for tools in needs.tools):
        reasons.append("the capability `browser` and a site to browse go together")
    if (needs.tools or needs.user) and private.checks[0].verifier.kind == WITHHELD:
        return ["its tools or its user are in its private part, which is withheld"]
    if needs.user != bool(private.user_brief or private.user_script):
        reasons.append("a user goes together with a brief or a script")
    reasons += [f"the seed {name!r} is for no tools" for name in private.seeds.keys() - {t.name for t in needs.tools}]
    for tools in needs.tools:
        seed = private.seeds.get(tools.name)
        if tools.seed_hash != (seed and seed.hash()):
            reasons.append(f"the seed of {tools.name!r} is missing, or is not the one that its hash names")
        try:
            if (version := "1" if tools.served_by in SERVED else PROVIDERS[tools.served_by].version) != tools.version:
                reasons.append(f"it needs version {tools.version} of {tools.served_by}, and {version} is installed")
        except RegistryError as error:
            reasons.append(str(error).rstrip("."))
    names = [tool["name"] for tool in tools_of(spec.public(), binding, "file")] if not reasons else []
    return reasons + [f"it has two tools named {name!r}" for name in sorted(set(names)) if names.count(name) > 1]


def refuse(spec: TaskSpec, reasons: list[str]) -> None:
    if reasons:
        raise CompendiumError(f"Task {spec.id!r} cannot run: {'; '.join(reasons)}.")


def check_name(binding: str | None, more: tuple[str, ...] = ()) -> None:
    if binding is not None and binding not in (known := (*BINDINGS, *more)):
        raise CompendiumError(
            f"There is no binding {binding!r}. Give one of: {', '.join(known)}.{nearest(binding, known)}"
        )


def functions_of(tools: ToolInterface) -> list[dict[str, Any]]:
    if tools.functions or tools.served_by in SERVED:
        return [offered.described() for offered in tools.functions]
    return PROVIDERS[tools.served_by].functions()


def tools_of(task: PublicTask, binding: str, encoding: str) -> list[dict[str, Any]]:
    own = [offered for tools in task.requirements.tools for offered in functions_of(tools)]
    if binding not in WITH_FILES:
        return own + [WRITE_FILE] * (encoding == "file")
    has, workspace = set(task.requirements.capabilities), task.requirements.workspace
    if binding == "files" or ("filesystem" in has and has.isdisjoint({"shell", "process"})):
        return [*own, _LIST_FILES, *_FILE_TOOLS]
    workdir = workspace.workdir if workspace else "/app"
    if workspace and workspace.live:
        workdir = workspace.live.workdir or "the task's working directory"
    words = _BASH.format(workdir=workdir) + _SUBSET * (binding == "simulator")
    return [*own, function("bash", words, command=""), *_FILE_TOOLS]


def outside_servers(spec: TaskSpec) -> dict[str, str]:
    """The servers whose addresses the launch must give, and those that the task suggests."""
    remote = (tools.name for tools in spec.requirements.tools if tools.served_by in ("mcp", "openenv"))
    settings = {name: spec.private.seeds[name].settings if name in spec.private.seeds else {} for name in remote}
    return {name: given.get("url", "URL") for name, given in settings.items() if "command" not in given}


def server_variables(name: str) -> tuple[str, str]:
    """Those that hold a server's URL and its key."""
    suffix = re.sub(r"\W", "_", name).upper()
    return f"COMPENDIUM_SERVER_{suffix}", f"COMPENDIUM_KEY_{suffix}"
