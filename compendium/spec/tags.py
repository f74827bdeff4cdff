"""Tags are `namespace:value`."""

import re
from collections.abc import Iterable

RESULT = "result"
"""The namespace of tags that say how an answer travels. They belong to lowerings."""
COVERAGE = ("competency", "shape", "subject", "artifact", "interaction", "state", "context", "difficulty")
"""The namespaces that say what a dataset covers. Any other says what a source called a task."""
DIFFICULTIES = ("easy", "medium", "hard")

_TAG = re.compile(r"[a-z][a-z_]*:[a-z0-9][a-z0-9._+/-]*")
_FORMATTING = re.compile(
    r"competency:(?:(?:.*[._-])?(?:formatting|(?:answer|output|response)[._-]format\w*)(?:[._-].*)?"
    r"|format(?:[._-](?:following|compliance|adherence))?|(?:json|xml|markdown|structured|boxed)(?:[._-](?:output|format))?)"
)
_MIME_ALIASES = {
    "image/jpg": "image/jpeg",
    "text/json": "application/json",
    "text/xml": "application/xml",
    "text/python": "text/x-python",
    "application/x-python": "text/x-python",
    "text/x-markdown": "text/markdown",
    "application/javascript": "text/javascript",
    "application/csv": "text/csv",
    "text/x-sh": "application/x-sh",
    **dict.fromkeys(("text/yaml", "text/x-yaml", "application/x-yaml"), "application/yaml"),
}


def _normal(tag: str) -> str:
    namespace, _, value = tag.partition(":")
    if "/" not in value or namespace not in ("artifact", "context"):
        return tag
    kind = value.partition(";")[0].strip().lower()
    return f"{namespace}:{_MIME_ALIASES.get(kind, kind)}"


def matches(tag: str, wanted: str) -> bool:
    """A subject's parent matches it, as a MIME type's first half does, and `namespace:` matches all in it."""
    return tag.startswith(wanted) and (wanted[-1] == ":" or tag[len(wanted) : len(wanted) + 1] in ("", ".", "/"))


def with_parents(tag: str) -> list[str]:
    dots = [dot.start() for dot in re.finditer(r"\.", tag)] if tag.startswith("subject:") else []
    return [*(tag[:end] for end in dots), tag]


def spec_tags(tags: Iterable[str]) -> tuple[str, ...]:
    """`tags` checked and sorted, with no repeats and only the most specific of each subject."""
    found = set(map(_normal, tags))
    for tag in found:
        if not _TAG.fullmatch(tag) or (tag.startswith("subject:") and (".." in tag or tag.endswith("."))):
            raise ValueError(f"{tag!r} is not a lower-case tag like 'subject:algebra'")
        if tag.startswith(f"{RESULT}:"):
            raise ValueError(f"{tag!r} says how an answer travels, so it belongs to a lowering and not to a spec")
        if _FORMATTING.fullmatch(tag):
            raise ValueError(f"{tag!r} is about the form of an answer, which is no competency")
    dotted = [tag for tag in found if "." in tag and tag.startswith("subject:")]
    return tuple(sorted(found - {parent for tag in dotted for parent in with_parents(tag)[:-1]}))
