from typing import Literal, Optional

import pytest

from compendium import Toolbox, tool


class Paint(Toolbox):
    @tool
    def mix(self, base: Literal["oil", "chalk"], drops: list[int], name: Optional[str] = None, note=None):  # noqa: UP045
        return [base, drops, name, note]


def test_annotations_become_a_schema_that_calls_are_held_to():
    assert Paint.functions()[0]["parameters"]["properties"] == {
        "base": {"type": "string", "enum": ["oil", "chalk"]},
        "drops": {"type": "array", "items": {"type": "integer"}},
        "name": {"type": "string"},
        "note": {},
    }
    assert Paint().call("mix", {"base": "oil", "drops": ["2", 3.0], "name": 7}) == '["oil", [2, 3], "7", null]'
    for wrong, words in (({"base": "milk"}, "one of"), ({"drops": [[]]}, "each of drops")):
        with pytest.raises(ValueError, match=words):
            Paint().call("mix", {"base": "oil", "drops": []} | wrong)
