"""Tags are `namespace:value`."""

import re

RESULT = "result"
"""The namespace of tags that say how an answer travels. They belong to lowerings."""

_TAG = re.compile(r"[a-z][a-z_]*:[a-z0-9][a-z0-9._+/-]*")


def spec_tags(tags: tuple[str, ...]) -> tuple[str, ...]:
    """`tags` checked, sorted and without repeats."""
    for tag in tags:
        if not _TAG.fullmatch(tag):
            raise ValueError(f"{tag!r} is not a lower-case tag like 'subject:algebra'")
        if tag.startswith(f"{RESULT}:"):
            raise ValueError(f"{tag!r} says how an answer travels, so it belongs to a lowering and not to a spec")
    return tuple(sorted(set(tags)))
