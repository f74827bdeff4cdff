"""`TaskSpec`, the one stored record of what a task means, and `Rejection`, the record of a row that is not a task."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any, Literal, Self, get_args

import orjson
from pydantic import AfterValidator, Field, computed_field, model_validator

from compendium.errors import clip
from compendium.grading.encodings import STATE
from compendium.grading.encodings.source import SOURCE
from compendium.grading.grader import Grader
from compendium.grading.sandbox.tree import to_json
from compendium.spec.files import File, encoded
from compendium.spec.live import Live
from compendium.spec.private import Private, SourceRule, VerifierSpec
from compendium.spec.public import PublicTask, Requirements, Step, Workspace
from compendium.spec.record import Record, canonical_json, quick_canonical_json, without_defaults
from compendium.spec.tags import spec_tags
from compendium.spec.workspaces import oracle_calls, oracle_commands, tree_of, workspace_spec_of

# Ids become folder names, in Harbor among other places.
TaskId = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*(\.[A-Za-z0-9_-]+)*$", max_length=160)]

SealStatus = Literal["proved", "unproved", "failed"]
SEAL_STATUSES: tuple[SealStatus, ...] = get_args(SealStatus)
Success = Literal["mean", "final", "all", "mean_taken", "final_taken"]
Reason = Literal[
    "malformed_row",
    "missing_gold",
    "unparseable_gold",
    "gold_leak",
    "accepts_junk",
    "cannot_be_passed",
    "underspecified",
    "duplicate",
    "unsupported_environment",
]
NO_REQUIREMENTS = Requirements()


class Source(Record):
    dataset: str
    revision: str
    """A commit, or `sha256:` and the hash of the file."""
    file: str | None = None
    config: str | None = None
    split: str | None = None
    row: Annotated[int, Field(ge=0)] | None = None
    """Counts the data rows of `file` from 0, or else those of the split. Headers and empty rows are not data."""
    license: str | None = None
    importer: str
    importer_revision: str
    parents: tuple[str, ...] = ()
    """The ids of the specs that this one was composed from."""


class Labels(Record):
    """Which of a spec's tags are model-labelled."""

    model: str
    tags: tuple[str, ...]
    refined: tuple[str, ...] = ()
    """The subjects that its more specific ones replaced."""
    method: Literal["model-labelled"] = "model-labelled"


class PassRate(Record):
    """The share of a model's scored attempts that had the full reward."""

    model: str
    rate: Annotated[float, Field(ge=0, le=1)]
    attempts: Annotated[int, Field(gt=0)]


class Seal(Record):
    """What an audit made of a task."""

    status: SealStatus
    checks: tuple[str, ...] = ()
    """Those that it stood."""
    digest: str
    """The task's, when it was audited. With another, the seal is void."""


class TaskSpec(Record):
    """What is asked, what it needs, and what counts as right. It knows no answer format, harness or model."""

    id: TaskId
    source: Source
    steps: Annotated[tuple[Step, ...], Field(min_length=1)]
    requirements: Requirements = NO_REQUIREMENTS
    success: Success = "mean"
    """How the steps' rewards combine. The two that end in `_taken` leave out the steps behind a missed gate."""
    tags: Annotated[tuple[str, ...], AfterValidator(lru_cache(maxsize=1024)(spec_tags))] = ()
    labels: tuple[Labels, ...] = ()
    pass_rates: tuple[PassRate, ...] = ()
    seal: Seal | None = None
    private: Private

    @computed_field  # type: ignore[prop-decorator]
    @property
    def digest(self) -> str:
        """SHA-256 of what the task means: steps, requirements, success and private part, with defaults left out.

        The copy of the source row is left out too, so that one task has one digest however its file was saved.
        """
        return hashlib.sha256(canonical_json(self._meaning(without_defaults(self.private)))).hexdigest()

    def _meaning(self, private: dict[str, Any]) -> dict[str, Any]:
        private.pop("row", None)
        private.pop("origin", None)
        meaning: dict[str, Any] = {"steps": self.steps, "private": private}
        if self.requirements is not NO_REQUIREMENTS and self.requirements != NO_REQUIREMENTS:
            meaning["requirements"] = self.requirements
        if self.success != "mean":
            meaning["success"] = self.success
        return meaning

    def private_json_and_digest(self) -> tuple[bytes, str]:
        """Return what a dataset stores. The checks are most of both, and are encoded once."""
        private = without_defaults(self.private)
        try:
            private["checks"] = orjson.Fragment(quick_canonical_json(private["checks"]))
            text = quick_canonical_json(private)
            return text, hashlib.sha256(quick_canonical_json(self._meaning(private))).hexdigest()
        except orjson.JSONEncodeError:
            return canonical_json(self.private), self.digest

    @model_validator(mode="before")
    @classmethod
    def _digest_is_derived(cls, data: Any) -> Any:
        if isinstance(data, dict) and "digest" in data:
            return {name: value for name, value in data.items() if name != "digest"}
        return data

    @model_validator(mode="after")
    def _every_step_is_checked(self) -> Self:
        if len(self.private.checks) != len(self.steps):
            raise ValueError(f"{len(self.steps)} steps need as many private checks, not {len(self.private.checks)}")
        return self

    def __repr__(self) -> str:
        """Name the task in a line. The private part stays out of logs and notebooks."""
        first = self.steps[0]
        more = f", {len(self.steps)} steps" if len(self.steps) > 1 else ""
        return f"TaskSpec({self.id!r}, {first.answer_kind}, {clip(first.instructions, 70)!r}{more})"

    __str__ = __repr__

    def public(self) -> PublicTask:
        return PublicTask(self.id, self.steps, self.requirements, self.tags)

    def valid_seal(self) -> Seal | None:
        return self.seal if self.seal and self.seal.digest == self.digest else None

    @property
    def live(self) -> Live | None:
        return self.requirements.workspace.live if self.requirements.workspace else None

    def source_rule(self, step: int = 0) -> SourceRule | None:
        """Return how the step's corpus asks and grades, if that is known.

        IFEval sends the bare prompt and checks the whole reply, so its rule follows from the task and is not stored.
        IFBench's rows have the same columns, but its checker is not reproduced, so they have no rule.
        """
        check = self.private.checks[step]
        if check.source_rule is None and self.source.importer == "ifeval" and check.verifier.kind == "constraints":
            from compendium.grading.prose.ifbench import IFBENCH

            if any(constraint["id"] in IFBENCH for constraint in check.verifier.settings["constraints"]):
                return None
            return SourceRule(prompt=self.steps[step].instructions, missing="whole")
        return check.source_rule

    def verifier_for(self, encoding: str, step: int = 0) -> VerifierSpec:
        verifier = self.private.checks[step].verifier
        rule = self.source_rule(step) if encoding == SOURCE else None
        if rule is None:
            return verifier
        if rule.verifier is None and verifier.kind == "constraints":
            return verifier.model_copy(update={"settings": {**verifier.settings, "as_reference": True}})
        return rule.verifier or verifier

    def grader(self, encoding: str, step: int = 0) -> Grader:
        """Return what grades replies to `step` in `encoding`."""
        check = self.private.checks[step]
        asked = self.steps[step]
        verifier = self.verifier_for(encoding, step)
        rule = None
        if encoding == SOURCE and (source_rule := self.source_rule(step)):
            rule = source_rule.model_dump(exclude={"prompt", "messages", "verifier", "oracle"})
        question = asked.instructions
        if asked.messages:
            question = "".join(f"[{turn.role}]\n{turn.content}\n\n" for turn in asked.messages) + f"[user]\n{question}"
        files = encoded(check.files, verifier.case_folders()) if check.files else None
        kind = verifier.kind
        version = verifier.version
        settings = verifier.settings
        grader = Grader(asked.answer_kind, encoding, kind, version, settings, rule, question, check.oracle, files)
        if asked.answer_kind != "state":
            return grader
        workspace_spec = workspace_spec_of(self.public())
        later = to_json(
            tree_of((file for each in self.steps[1 : step + 1] for file in each.files), workspace_spec.workdir)
        )
        fields = workspace_spec._replace(later=later)._asdict()
        return grader._replace(
            encoding=STATE,
            # An exported task is known again by its graders, and those of format 1 have no such field.
            workspace={name: value for name, value in fields.items() if name != "live" or value is not None},
            solution=self.solution(step),
            earlier=tuple(each.instructions for each in self.steps[:step]),
        )

    def solution(self, last: int) -> list[dict[str, Any]] | None:
        """Return for each step up to `last` the files that it adds and the oracle's commands, or None if some are
        unknown.
        """
        workdir = (self.requirements.workspace or Workspace()).workdir
        moves = []
        for number, (step, check) in enumerate(zip(self.steps[: last + 1], self.private.checks, strict=False)):
            if step.answer_kind == "state" and check.oracle is None:
                return None
            commands = oracle_commands(check.oracle or "[]") if step.answer_kind == "state" else []
            moves.append({"files": to_json(tree_of(step.files if number else (), workdir)), "commands": commands})
        return moves

    def solution_commands(self) -> frozenset[str]:
        """Return the shell commands of the known solution."""
        pairs = zip(self.steps, self.private.checks, strict=True)
        oracles = (check.oracle for step, check in pairs if step.answer_kind == "state" and check.oracle)
        calls = (call for oracle in oracles for call in oracle_calls(oracle))
        return frozenset(str(arguments.get("command")) for name, arguments in calls if name == "bash")

    def files(self) -> Iterator[File]:
        """Yield every file that it has, public or private."""
        private = self.private
        for step, check in zip(self.steps, private.checks, strict=True):
            if step.files or step.images or check.files:
                yield from (*step.files, *step.images, *check.files)
        if workspace := self.requirements.workspace:
            yield from workspace.build_context
        for seed in private.seeds.values():
            yield from seed.files
        if private.origin:
            yield from private.origin.files


class Rejection(Record):
    """A row that did not become a task."""

    source: Source
    reason: Reason
    detail: str
    row: str | None = None
    """The row as it was read. It may hold the gold, so it is as private as a spec's private part."""
