"""Writes one task's directory."""

import json
import os
import shlex
from collections.abc import Iterable
from functools import lru_cache
from importlib.metadata import packages_distributions, version
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from compendium.compiler.lowering import Compiler, oracle_reply
from compendium.compiler.targets.harbor import containers
from compendium.compiler.targets.harbor.containers import COMPOSE, DOCKERFILE, SIDECAR, Image
from compendium.compiler.targets.harbor.files import TaskFiles, with_folder
from compendium.compiler.targets.harbor.instruction import CLIENT, image_name, instruction, reply_path
from compendium.compiler.targets.harbor.live import live_files
from compendium.compiler.targets.harbor.places import cannot_run_on
from compendium.compiler.targets.harbor.shape import Shape, beyond_stock, shape_of
from compendium.errors import CompendiumError
from compendium.grading.bundle import grader_version, grader_zip
from compendium.grading.exported import snapshots
from compendium.grading.exported.asking import variables
from compendium.grading.exported.submissions import ANSWER_PATH, COLLECTED, KEPT, NEVER_RAN
from compendium.grading.exported.verifier import IN_CONTAINER
from compendium.grading.libraries import LIBRARIES
from compendium.grading.reply import ANSWER_FILE
from compendium.grading.sandbox.machines import LONG_AGO, TESTS, WorkspaceSpec
from compendium.grading.sandbox.programs import ENVIRONMENT
from compendium.grading.sandbox.tree import from_json, to_tar
from compendium.grading.toolchains import TOOLCHAINS, needed_among
from compendium.grading.verdict import infra_error, invalid_task
from compendium.grading.verifiers import may_call_judge
from compendium.providers.sidecar import PORT
from compendium.providers.sidecar.main import keep_command
from compendium.resources import resource
from compendium.spec.lowering import Lowering
from compendium.spec.portable import checksum, step_folder, step_name, stored_json
from compendium.spec.task import TaskSpec
from compendium.spec.variants import as_shown
from compendium.spec.workspaces import WORKSPACE_TOOLS, oracle_calls, oracle_commands, tree_of, workspace_spec_of

_AS_JSON = json.JSONEncoder(ensure_ascii=False)
_NEXT = ".compendium-step"
_WHOLE_PACKAGE = (
    "errors.py",
    "spec/*.py",
    "compiler/bindings.py",
    "compiler/__init__.py",
    "environments/**/*.py",
    "models/__init__.py",
    "models/failures.py",
    "models/messages.py",
)
_SERVER_LIBRARIES = {"mcp": "mcp", "openenv": "aiohttp", "browser": "playwright"}


def _pins_of(module: str) -> Iterable[str]:
    """Return what pip must install for a module. `sklearn` is not a package's name, so this machine's is looked up."""
    if module in LIBRARIES:
        return LIBRARIES[module].pins
    return [f"{name}=={version(name)}" for name in packages_distributions().get(module, ())] or [module]


def _toml(value: Any) -> str:
    return _AS_JSON.encode(value).replace("\x7f", "\\u007f")


def _failed(command: str, network: bool) -> str:
    """The verdict of a set-up command that fails. With a network, the cause may be anywhere."""
    return json.dumps((infra_error if network else invalid_task)("setup_failed", f"`{command[:80]}` failed").to_json())


def _control(spec: TaskSpec, shape: Shape) -> list[list[tuple[str, str]]]:
    """For each step, the oracle's calls, if the state of tools is all that is graded."""
    oracles = [check.oracle for check in spec.private.checks]
    if shape.has_files or None in oracles or any(step.answer_kind != "state" for step in spec.steps):
        return []
    return [[(name, json.dumps(given)) for name, given in oracle_calls(str(oracle))] for oracle in oracles]


def _for_public_sidecar(spec: TaskSpec, shape: Shape, workspace: WorkspaceSpec) -> bytes | None:
    """Return what a sidecar reads of `grader.json`, unless some of that is private."""
    private = spec.private
    if private.seeds or private.user_script or private.user_brief or (shape.has_tools and _control(spec, shape)):
        return None
    steps = {"__all__": {"instructions", "messages", "functions"}} if shape.has_tools else {"__all__": {"instructions"}}
    shown = spec.model_dump(
        mode="json", exclude_defaults=True, include={"steps": steps, "requirements": {"tools", "user"}}
    )
    plan = {"native": shape.native, "opens": shape.opens, "longest": snapshots.longest(workspace), "control": []}
    return json.dumps({"episode": plan, "spec": shown | {"private": {}}}).encode()


class TaskWriter:
    def __init__(self, compiler: Compiler, image: str, is_for_docker: bool = False) -> None:
        """With `is_for_docker`, every judged task has Compose, as only then is the key not on Docker's command line."""
        self._is_for_docker = is_for_docker
        self._templates = Environment(
            loader=FileSystemLoader(resource("lowerings") / "harbor"),
            undefined=StrictUndefined,
            keep_trailing_newline=True,
            trim_blocks=True,
            auto_reload=False,
        )
        self._templates.filters |= {"toml": _toml, "shell": shlex.quote, "failed": _failed}
        self._templates.globals |= {"answer_path": ANSWER_PATH, "ours": snapshots.OURS, "out": snapshots.OUT}
        self._templates.globals |= {"kept": KEPT, "port": PORT, "sidecar": SIDECAR, "never_ran": NEVER_RAN}
        self._templates.globals |= {"judge": variables("judge"), "in_container": IN_CONTAINER, "tests": TESTS}
        self._templates.globals |= {
            "next": _NEXT,
            "collected": COLLECTED,
            "step_name": step_name,
            "keep_command": keep_command,
        }
        self.compiler, self._base, self._files = compiler, containers.checked_image(image), TaskFiles()
        self._template = lru_cache(None)(self._load)
        self._fixed, self._image = lru_cache(256)(self._render), lru_cache(256)(self._image_with)
        self._words = {"words": compiler.words.replaced} if compiler.words.replaced else {}
        self._last_plain: dict[str, tuple[str, bytes]] = {}
        self._obstacles: dict[tuple[str, bytes], dict[str, str]] = {}

    @property
    def hashes(self) -> dict[str, str]:
        """The hash of each file of the last task that was written, by its path."""
        return self._files.hashes

    def cannot_run_on(self, folder: str) -> dict[str, str]:
        """As `places.cannot_run_on`. Plain tasks with the same image and settings are read back only once."""
        if (alike := self._last_plain.get(folder)) is None:
            return cannot_run_on(folder)
        if alike not in self._obstacles:
            self._obstacles[alike] = cannot_run_on(folder)
        return self._obstacles[alike]

    def _load(self, name: str) -> Template:
        template = self._templates.get_template(f"{name}.j2")
        # Each rendering copies the globals, which is slow for the ChainMap that Jinja keeps them in.
        template.globals = dict(template.globals)
        return template

    def _render(self, template: str, **given: Any) -> bytes:
        return self._template(template).render(given).encode(errors="replace")

    def _image_with(self, modules: frozenset[str]) -> Image:
        """The base image, with these libraries and toolchains."""
        toolchains = [TOOLCHAINS[language] for language in needed_among(modules) if language in TOOLCHAINS]
        modules = frozenset(filter(str.isidentifier, modules))  # Any other name is for the grader to refuse.
        if not modules and not toolchains:
            return Image(self._base)
        pins = sorted({pin for name in modules for pin in _pins_of(name)})
        text = self._render("Dockerfile", image=self._base, modules=sorted(modules), pins=pins, toolchains=toolchains)
        return Image.built({DOCKERFILE: (text, False)})

    def write(self, folder: str, spec: TaskSpec, lowering: Lowering) -> list[str]:
        """Returns why only our plug-ins can run it, if that is so."""
        self._files.hashes = {}
        if spec.live:
            if self.compiler.protocol:
                raise CompendiumError(
                    f"Task {spec.id!r} goes to Harbor as the files that it came with, which have no place for "
                    "--system or --shots. Leave those out, or run it with the local engine."
                )
            for path, (data, runs) in live_files(spec, lowering.id, self._base).items():
                self._files.write(with_folder(f"{folder}/{path}"), data, runs)
            for path in ("", *spec.live.folders):
                os.makedirs(f"{folder}/environment/{path}", exist_ok=True)
            return []
        encoding, steps = lowering.encoding, range(len(spec.steps))
        shape, reasons = shape_of(spec, encoding, lowering.binding), beyond_stock(spec, encoding)
        needed = zip(*(spec.verifier_for(encoding, step).requirements() for step in steps), strict=True)
        needs, libraries, packages = (frozenset().union(*names) for names in needed)
        for made in ("", "/tests", "/environment"):
            os.mkdir(folder + made)
        grading, workspace_spec = (
            self._image(libraries | packages),
            workspace_spec_of(spec.public()) if shape.is_episode else None,
        )
        # Without Compose, Daytona has the judge's key on a command line in the sandbox, where tested code can read it.
        is_composed = shape.is_episode or (may_call_judge(needs) and ("sandbox" in needs or self._is_for_docker))
        if workspace_spec:
            self._episode(folder, spec, shape, workspace_spec, grading, needs)
        else:
            self._alone(folder, spec, shape, grading, needs, is_composed)
        workspace = spec.requirements.workspace
        settings: dict[str, Any] = {"shape": shape, "needs": needs, "base": self._base, "is_composed": is_composed}
        settings["is_judged"] = may_call_judge(needs)
        settings["steps"] = tuple(bool(step.files) for step in spec.steps)
        settings |= {"image": workspace and workspace.image, "memory_mb": workspace and workspace.memory_mb}
        about = self._render("task.toml", lowering=lowering, reasons=reasons, shape=shape)
        self._files.write(f"{folder}/task.toml", about + (rest := self._fixed("settings.toml", **settings)))
        self._last_plain = {} if shape.is_furnished else {folder: (grading.name, rest)}
        checksums = [self._step(folder, spec, lowering, shape, step) for step in steps]
        self._tests(folder, spec, lowering, shape, {"needs": sorted(needs), "instructions": checksums}, workspace_spec)
        script = self._fixed("test.sh", is_episode=shape.is_episode, is_composed=is_composed)
        self._files.place(f"{folder}/tests/test.sh", script, True)
        return reasons

    def _contexts(self, folder: str, images: Iterable[Image]) -> None:
        for image in {image.name: image for image in images}.values():
            for path, (data, runs) in image.context.items():
                self._files.place(with_folder(f"{folder}/{image.folder}/{path}"), data, runs)

    def _dockerfile(self, image: Image, **more: Any) -> bytes:
        start = image.context[DOCKERFILE][0].decode() if image.context else f"FROM {image.name}\n"
        return self._fixed("alone.Dockerfile", start=start, **{"workdir": None, "env": (), "holds_tests": False} | more)

    def _alone(
        self, folder: str, spec: TaskSpec, shape: Shape, grading: Image, needs: frozenset[str], is_composed: bool
    ) -> None:
        """A task with no sidecar. A plain one's verifier has the agent's image, into which Harbor puts the tests."""
        place = self._files.place
        if shape.is_furnished:
            workspace = workspace_spec_of(spec.public())
            env = (*(f"{name}={value}" for name, value in ENVIRONMENT.items() if not workspace.image), *workspace.env)
            agents = self._dockerfile(Image(workspace.image or self._base), workdir=workspace.workdir, env=env)
            self._helpers(f"{folder}/environment/compendium", spec, shape, workspace)
        else:
            agents = self._dockerfile(Image(self._base) if is_composed else grading)
        place(f"{folder}/environment/{DOCKERFILE}", agents)
        if is_composed:
            self._contexts(f"{folder}/tests", [grading])
            place(f"{folder}/tests/{COMPOSE}", containers.for_verifier(WorkspaceSpec(), grading, grading, 0, needs))
        elif shape.is_furnished:
            place(f"{folder}/tests/{DOCKERFILE}", self._dockerfile(grading, holds_tests=True))

    def _episode(
        self,
        folder: str,
        spec: TaskSpec,
        shape: Shape,
        workspace_spec: WorkspaceSpec,
        grading: Image,
        needs: frozenset[str],
    ) -> None:
        workspace, served = spec.requirements.workspace, {tools.served_by for tools in spec.requirements.tools}
        own = Image(workspace_spec.image) if workspace_spec.image else None
        if workspace and workspace.build_context:
            own = Image.built({file.path: (file.read(), file.executable) for file in workspace.build_context})
        modules = {module for kind, module in _SERVER_LIBRARIES.items() if kind in served}
        sidecar, main = self._image(frozenset(modules and {*modules, "orjson", "pydantic"})), own or Image(self._base)
        tested = [
            one
            for check in spec.private.checks
            for one in check.verifier.leaves()
            if "machine" in one.requirements()[0]
        ]
        machine = own or self._image(frozenset(name for one in tested for name in one.settings.get("packages", ())))
        self._contexts(f"{folder}/environment", [main, sidecar])
        self._contexts(f"{folder}/tests", [grading, machine] if tested else [grading])
        place, public = self._files.place, _for_public_sidecar(spec, shape, workspace_spec)
        # Anyone may be given `environment/`, so a sidecar that needs what is private reads `tests/`.
        files = f"./{SIDECAR}" if public else "../tests"
        place(
            f"{folder}/environment/{COMPOSE}", containers.for_agent(spec, shape, workspace_spec, main, sidecar, files)
        )
        place(
            f"{folder}/tests/{COMPOSE}", containers.for_verifier(workspace_spec, grading, machine, len(tested), needs)
        )
        beside = f"{folder}/environment/{SIDECAR}" if public else f"{folder}/tests"
        if public:
            self._files.write(with_folder(f"{beside}/grader.json"), public)
        if modules:
            place(f"{beside}/tools.zip", grader_zip(*_WHOLE_PACKAGE))
        elif public:
            place(f"{beside}/grader.zip", grader_zip())
        self._helpers(f"{folder}/environment/compendium", spec, shape, workspace_spec)

    def _helpers(self, folder: str, spec: TaskSpec, shape: Shape, workspace_spec: WorkspaceSpec) -> None:
        """What the agent's container is shown."""
        os.mkdir(folder)
        is_graded = shape.has_files and any(step.answer_kind == "state" for step in spec.steps)
        listing, snapshot = (
            make(workspace_spec, snapshots.OUT) * is_graded for make in (snapshots.first_listing, snapshots.snapshot)
        )
        self._files.write(
            f"{folder}/begin.sh", self._render("begin.sh", shape=shape, workspace=workspace_spec, listing=listing)
        )
        replies = tuple(map(reply_path, range(len(spec.steps) - 1)))
        if shape.is_episode:
            self._files.place(f"{folder}/collect.sh", self._fixed("collect.sh", snapshot=snapshot, replies=replies))
        if shape.has_tools:
            self._files.place(f"{folder}/{os.path.basename(CLIENT)}", self._fixed("tools"), True)
        if workspace_spec.files:
            self._files.place(f"{folder}/files.tar", to_tar(from_json(workspace_spec.files)))
        for at, step in enumerate(spec.steps):
            for image in step.images:
                self._files.place(with_folder(f"{folder}/{image_name(at, image.path)}"), image.read())

    def _step(self, folder: str, spec: TaskSpec, lowering: Lowering, shape: Shape, step: int) -> int:
        if inner := step_folder(spec, step):
            os.makedirs(folder := f"{folder}/{inner}")
        if step and spec.steps[step].files:  # Harbor's own upload fails where the agent has left a folder in the way.
            tree = tree_of(spec.steps[step].files, workspace_spec_of(spec.public()).workdir, LONG_AGO)
            self._files.write(with_folder(f"{folder}/workdir/{_NEXT}.tar"), to_tar(tree))
            self._files.write(f"{folder}/workdir/{_NEXT}.sh", self._render("next.sh", paths=list(tree)))
        self._files.write(
            f"{folder}/instruction.md", prompt := instruction(self.compiler, spec, lowering, shape, step).encode()
        )
        if (reply := oracle_reply(as_shown(spec, lowering.variant), lowering.encoding, step)) is not None:
            commands = []
            for name, given in reply.calls:
                if shape.has_files and name in WORKSPACE_TOOLS:
                    commands += oracle_commands(f'[{{"name": "{name}", "arguments": {given}}}]')
                else:
                    commands.append(f"{shlex.join([CLIENT, name])} - <<< {shlex.quote(given)}")
            script = self._render("solve.sh", commands=commands, reply=reply.files.get(ANSWER_FILE, reply.text))
            os.mkdir(f"{folder}/solution")
            self._files.write(f"{folder}/solution/solve.sh", script, True)
        return checksum(prompt)

    def _tests(
        self,
        folder: str,
        spec: TaskSpec,
        lowering: Lowering,
        shape: Shape,
        more: dict[str, Any],
        workspace_spec: WorkspaceSpec | None,
    ) -> None:
        about = {"lowering_id": lowering.id, "task_id": spec.id, "task_digest": lowering.task_digest}
        about |= {"encoding": lowering.encoding, "binding": lowering.binding, "grader_version": grader_version()}
        about |= {"variant": lowering.variant} if lowering.variant else {}
        graders = [
            as_shown(spec, lowering.variant).grader(lowering.encoding, step).to_json()
            for step in range(len(spec.steps))
        ]
        stored = {"about": about, **more, **self._words, "graders": graders}
        if protocol := self.compiler.protocol:
            stored["protocol"] = protocol.for_task(spec, lowering.encoding).to_json()
        if workspace_spec:
            rules = {"gates": [check.min_reward for check in spec.private.checks], "success": spec.success}
            stored["episode"] = (
                shape._asdict()
                | rules
                | {"longest": snapshots.longest(workspace_spec), "control": _control(spec, shape)}
            )
        # With the spec, a directory can be imported again, alone.
        self._files.write(
            f"{folder}/tests/grader.json", f'{json.dumps(stored)[:-1]}, "spec": {stored_json(spec)}}}'.encode()
        )
        for file in {file.sha256: file for file in spec.files() if file.uri}.values():
            self._files.place(with_folder(f"{folder}/tests/files/{file.sha256}"), file.read())
        self._files.place(f"{folder}/tests/grader.zip", grader_zip())
