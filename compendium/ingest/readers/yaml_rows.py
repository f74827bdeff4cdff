"""YAML, for tasks that are written by hand: a list of rows, one row, or several documents."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from compendium.errors import CompendiumError, clip
from compendium.ingest.cells import WrittenFloat
from compendium.ingest.readers.rows import Layout, Row, bad_row, row_of
from compendium.ingest.readers.text import open_text
from compendium.ingest.sources import SourceFile

_MOST_CHARS, _MOST_NODES = 16 << 20, 1_000_000
# Only what JSON spells the same way is not text, so `no`, `007` and `12:30` stay as they are written.
_SCALARS = {
    "null": r"~|null|",
    "bool": r"true|false",
    "int": r"-?[1-9]\d*|0",
    "float": r"-?(?:0|[1-9]\d*)\.\d+",
    "merge": "<<",
}


class PlainLoader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _name, _pattern in _SCALARS.items():
    PlainLoader.add_implicit_resolver(f"tag:yaml.org,2002:{_name}", re.compile(rf"(?:{_pattern})\Z"), None)
PlainLoader.add_constructor("tag:yaml.org,2002:float", lambda _, node: WrittenFloat(node.value))


def _problem(root: yaml.Node) -> str | None:
    todo, count = [root], 0
    while todo:
        node, count = todo.pop(), count + 1
        if count > _MOST_NODES:
            return "repeats itself too often through aliases"
        if isinstance(node, yaml.MappingNode):
            names = [str(key.value) for key, _ in node.value]
            if len(set(names)) < len(names):
                return f"gives {next(name for name in names if names.count(name) > 1)!r} twice"
            for key, value in node.value:
                key.tag = key.tag if key.tag.endswith(":merge") else "tag:yaml.org,2002:str"
                todo.append(value)
        elif isinstance(node, yaml.SequenceNode):
            todo += node.value
    return None if isinstance(root, yaml.MappingNode) else "is not a mapping of fields"


def read_yaml(file: SourceFile, layout: Layout) -> Iterator[Row]:
    with open_text(file, layout.charset) as stream:
        text = stream.read(_MOST_CHARS + 1)
    if len(text) > _MOST_CHARS:
        raise CompendiumError(f"{file} is over {_MOST_CHARS >> 20} MB. Split it, or save it as JSONL.")
    try:
        loader = PlainLoader(text)
        while loader.check_node():
            root = loader.get_node()
            for node in root.value if isinstance(root, yaml.SequenceNode) else [root] if root and root.value else []:
                where, problem = f"line {node.start_mark.line + 1}", _problem(node)
                written = text[node.start_mark.index : node.end_mark.index]
                yield bad_row(where, written, problem) if problem else row_of(where, loader.construct_document(node))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{file}, line {mark.line + 1}" if mark else str(file)
        raise CompendiumError(f"{where}: not YAML ({clip(getattr(error, 'problem', error))}). Mend it.") from None
