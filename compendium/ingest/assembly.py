"""Makes the parts of a spec from what a recipe or a draft gives, and rejects what cannot work."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from compendium.errors import CompendiumError, clip, explain, nearest
from compendium.grading.context import Context
from compendium.grading.encodings import SHORT_KINDS
from compendium.grading.faults import Fault
from compendium.grading.markup import fold
from compendium.grading.registry import RegistryError
from compendium.grading.verifiers import VERIFIERS, check
from compendium.ingest.cells import cell_text, structure
from compendium.ingest.choices import asking_for_all, read_options
from compendium.ingest.data_files import DataFiles
from compendium.ingest.drafts import Draft, StepDraft, environment, files_of, functions_of
from compendium.ingest.functions import NAMED, NotWhole, from_file, with_arguments
from compendium.ingest.golds import GoldReader
from compendium.ingest.readers import Row
from compendium.ingest.rejected import Rejected
from compendium.spec.files import File, encoded
from compendium.spec.private import Check, Origin, Private, VerifierSpec
from compendium.spec.public import PublicTask, Requirements, Step, Workspace
from compendium.spec.workspaces import oracle_calls, workspace_spec_of

_SHORT = 100
_ANY_STEP = Step(instructions=".", answer_kind="state")


def with_functions(kind: str, settings: Mapping[str, Any], beside: DataFiles) -> tuple[str, Mapping[str, Any]]:
    """Put the source of each function that is named as `file.py:function` in its place. Settings are its arguments."""
    if kind == "combined" and isinstance(parts := settings.get("parts"), list | tuple):
        return kind, {**settings, "parts": [_part_with_function(part, beside) for part in parts]}
    if not (named := NAMED.fullmatch(kind)):
        return kind, settings
    try:
        return "python", with_arguments(_function_in(beside.read(named[1]), named[2]), settings)
    except NotWhole as error:
        raise Rejected("unparseable_gold", f"{kind} cannot be stored: {error}") from None


_function_in = lru_cache(maxsize=16)(from_file)


def _part_with_function(part: Any, beside: DataFiles) -> Any:
    if not isinstance(part, dict) or not isinstance(part.get("settings", {}), dict):
        return part
    kind, settings = with_functions(str(part.get("kind")), part.get("settings", {}), beside)
    return part | {"kind": kind, "settings": settings}


_short_verifier_spec = lru_cache(maxsize=8192)(VerifierSpec.of)
"""Short golds come again and again in a corpus, and each is checked once."""


def verifier_spec(kind: str, settings: Mapping[str, Any]) -> VerifierSpec:
    try:
        for value in settings.values():
            if type(value) is not bool and (type(value) is not str or len(value) > _SHORT):
                return VerifierSpec.of(kind, **settings)
        return _short_verifier_spec(kind, **settings)
    except (ValueError, TypeError, RegistryError) as error:
        raise Rejected("unparseable_gold", clip(error, 300)) from None


def try_out(
    verifier: VerifierSpec, oracle: str | None, files: tuple[File, ...], kind: str, workspace: Workspace | None = None
) -> None:
    try:
        if hasattr(VERIFIERS[verifier.kind], "check"):
            task = PublicTask("", (_ANY_STEP,), Requirements(workspace=workspace), ())
            workspace_spec = workspace_spec_of(task)._asdict() if workspace else None
            given = encoded(files, verifier.case_folders())
            check(verifier.load(), Context(oracle=oracle, files=given, workspace=workspace_spec, kind=kind))
    except ValueError as error:
        raise Rejected("unparseable_gold", clip(error, 300)) from None
    except Fault as fault:
        raise CompendiumError(f"its gold cannot be checked: {fault.args[1]}") from None


def oracle_text(kind: str, value: Any) -> str | None:
    """A right answer in the one spelling that its encodings decode to."""
    if value is None:
        return None
    if kind == "action" or (kind == "state" and not isinstance(value, str)):
        value = structure(value)
        return json.dumps([value] if isinstance(value, dict) else value, ensure_ascii=False)
    if kind == "structured" and isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    if kind in ("code", "structured", "state") and isinstance(value, str):
        return value.replace("\r\n", "\n").strip("\n").rstrip() or None
    try:
        text = cell_text(value)
    except ValueError as error:
        raise Rejected("malformed_row", f"the answer {error}") from None
    return (fold(text) if kind in SHORT_KINDS else text) or None


def _grades_states(verifier: VerifierSpec | Mapping[str, Any]) -> bool | None:
    """None for a verifier of another package that does not say."""
    kind, settings = (
        (verifier.kind, verifier.settings)
        if isinstance(verifier, VerifierSpec)
        else (verifier["kind"], verifier["settings"])
    )
    if kind == "combined":
        found = {_grades_states(part) for part in settings["parts"]} - {None}
        return any(found) if found else None  # Beside a part that grades a state, the others grade what was said.
    if getattr(VERIFIERS[kind], "grades_any_kind", False):
        return None
    kinds = getattr(VERIFIERS[kind], "kinds", None)
    return "state" in kinds if kinds else False if kind in VERIFIERS.bundled else None


def _check_moves(oracle: str, needs: Requirements) -> None:
    calls = oracle_calls(oracle)
    if calls == [("bash", {"command": oracle})] and oracle.startswith(("[{", "[]")):
        raise Rejected("unparseable_gold", "each of the answer's calls needs a name, and an object of arguments")
    if re.match(r"#!(?![^\n]*\b(?:ba)?sh\b)", oracle):
        raise Rejected(
            "unparseable_gold", "its answer is run by bash, whatever its first line names. Use a here-document"
        )
    for name, arguments in calls:
        if name == "bash" and {"shell", "process"}.isdisjoint(needs.capabilities):
            raise Rejected(
                "cannot_be_passed", "its answer is a shell script, and it does not have the capability shell"
            )
        wanted = {"bash": ["command"], "write_file": ["path", "content"], "edit_file": ["path", "old", "new"]}
        if not all(isinstance(arguments.get(key), str) for key in wanted.get(name, ())):
            raise Rejected("unparseable_gold", f"{name} takes the texts {', '.join(wanted[name])}")


def _as_live(kind: str, settings: dict[str, Any], draft: StepDraft) -> tuple[str, dict[str, Any]]:
    if kind not in ("command", "live") or draft.kind != "state":
        raise Rejected("malformed_row", "each step of a live workspace is graded by tests, with the verifier `command`")
    return "live", {"gates": {"reward": draft.min_reward}, **settings} if draft.min_reward else settings


def _success(draft: Draft, needs: Requirements) -> str:
    """A live task's steps combine as Harbor's do, so that both give one reward."""
    if not (needs.workspace and needs.workspace.live):
        return draft.success
    if needs.tools or needs.user or draft.success == "all":
        raise Rejected("malformed_row", "a live workspace goes with no `tools`, no `user` and no `success: all`")
    if any(step.kind != "state" for step in draft.all_steps()):
        raise Rejected("malformed_row", "each step of a live workspace is graded by tests, and has the kind `state`")
    return f"{draft.success.removesuffix('_taken')}_taken" if draft.steps[1:] else "mean"


def _step(draft: StepDraft, needs: Requirements, row: Row, golds: GoldReader, beside: DataFiles) -> tuple[Step, Check]:
    kind, tests = draft.kind, files_of(draft.tests, beside)
    if not draft.instructions.strip() and not (draft.messages and draft.messages[-1].role == "tool"):
        raise Rejected("malformed_row", "the instructions are empty")
    options = read_options(list(draft.choices)) if kind == "choice" else None
    if draft.verifier or (kind == "state" and tests):
        given = (draft.verifier.kind, draft.verifier.settings) if draft.verifier else ("command", {})
        if needs.workspace and needs.workspace.live:
            given = _as_live(*given, draft)
        verifier, oracle = verifier_spec(*with_functions(*given, beside)), oracle_text(kind, draft.answer)
    elif kind in SHORT_KINDS:
        oracle, settings = golds.read(kind, draft.answer, options, row)
        verifier = verifier_spec(kind, settings)
    else:
        raise Rejected(
            "missing_gold", f"a {kind} task needs a verifier{', tests, or another kind' * (kind == 'state')}"
        )
    if verifier.kind == "live" and not (needs.workspace and needs.workspace.live):
        raise Rejected("malformed_row", "the verifier `live` needs a workspace with `live: true`")
    if _grades_states(verifier) not in (None, kind == "state") or kind not in getattr(
        VERIFIERS[verifier.kind], "kinds", [kind]
    ):
        raise Rejected("unparseable_gold", f"the verifier {verifier.kind!r} does not grade the kind {kind!r}")
    if tests and verifier.kind in (*SHORT_KINDS, "files", "state"):
        raise Rejected("malformed_row", f"the verifier {verifier.kind!r} would never run its tests. Remove one of them")
    if kind == "state" and oracle:
        _check_moves(oracle, needs)
    try_out(verifier, oracle, tests, kind, needs.workspace)
    step = Step(
        instructions=asking_for_all(draft.instructions.strip(), verifier),
        answer_kind=kind,
        choices=options.texts if options else tuple(map(cell_text, draft.choices)),
        functions=functions_of(list(draft.functions)),
        messages=draft.messages,
        images=files_of(draft.images, beside),
        files=files_of(draft.files, beside),
        needs_conversation=not draft.fresh,
    )
    rest = {name: getattr(draft, name) for name in ("unchecked", "source_rule", "min_reward")}
    return step, Check(verifier=verifier, oracle=oracle, files=tests, **rest)


def read_draft(given: Any) -> Draft:
    try:
        return given if isinstance(given, Draft) else Draft.model_validate(given)
    except ValidationError as error:
        unknown = [found["loc"] for found in error.errors() if found["type"] == "extra_forbidden"]
        if not unknown:
            raise Rejected("malformed_row", explain(error)) from None
        hint = nearest(str(unknown[0][-1]), Draft.model_fields)
        raise Rejected("malformed_row", f"{'.'.join(map(str, unknown[0]))}: no such field.{hint}") from None


def assembled(draft: Draft, row: Row, golds: GoldReader, beside: DataFiles) -> dict[str, Any]:
    """The fields of its spec that say what the task means."""
    needs, private = environment(draft, beside)
    steps, checks = zip(*(_step(step, needs, row, golds, beside) for step in draft.all_steps()), strict=True)
    origin = Origin(files=files_of(draft.origin, beside)) if draft.origin else None
    return {
        "steps": steps,
        "requirements": needs,
        "success": _success(draft, needs),
        "private": Private(checks=checks, row=row.text, origin=origin, **private),
    }
