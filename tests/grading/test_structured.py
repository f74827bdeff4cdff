import pytest

from compendium.grading.context import Context
from compendium.grading.grader import Grader
from compendium.grading.reply import Reply
from compendium.grading.verifiers.structured import Schema

BOAT = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "berths": {"$ref": "#/$defs/count"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "afloat": {"type": "boolean"},
    },
    "required": ["name", "berths", "tags", "afloat"],
    "additionalProperties": False,
    "$defs": {"count": {"type": "integer", "minimum": 1}},
}
VALUE = {"name": "007", "berths": 4, "tags": ["no"], "afloat": True}
DOCUMENTS = {
    "json": '{"afloat": true, "name": "007", "berths": 4, "tags": ["no"]}',
    "yaml": 'name: "007"\nberths: 4\ntags: [no]\nafloat: true',
    "toml": 'name = "007"\nberths = 4\ntags = ["no"]\nafloat = true',
    "xml": "<boat><name>007</name><berths>4</berths><tags><tag>no</tag></tags><afloat>true</afloat></boat>",
}


def grade(kind, text, **settings):
    return Grader("structured", "plain", kind, 1, settings).grade(Reply(text))


@pytest.mark.parametrize("format", DOCUMENTS)
def test_schema_and_exact_structure(format):
    right = DOCUMENTS[format]
    texts = [
        right,
        f"Here:\n```{format}\n{right}\n```",
        right.replace("4", "5"),
        right.replace("4", "0"),
        right[:-1] + "{",
    ]
    assert [grade("schema", text, schema=BOAT, format=format).reward for text in texts] == [1, 1, 1, 0, 0]
    assert [grade("structure", text, expected=VALUE, format=format).reward for text in texts] == [1, 1, 0, 0, 0]


def test_csv():
    schema = {"type": "array", "items": {"properties": {"n": {"type": "integer"}}, "required": ["id", "n"]}}
    texts = ['id,n\n"a,b",1\n\n007,2', "id,n\na,x", "id,n", "id,n\na,1,2", "id\na"]
    assert [grade("schema", text, schema=schema, format="csv").reward for text in texts] == [1, 0, 0, 0, 0]
    assert (
        grade("structure", texts[0], expected=[{"id": "a,b", "n": 1}, {"id": "007", "n": 2}], format="csv").reward == 1
    )


@pytest.mark.parametrize(
    ("text", "reward"),
    [
        ('{"a": [1.0, 2]}', 1),
        ('{"a": [2, 1]}', 0),
        ('{"a": [true, 2]}', 0),
        ('{"a": [1, 2], "b": 0}', 0),
        ('{"a": 0, "a": [1, 2]}', 0),
    ],
)
def test_what_exact_means(text, reward):
    assert grade("structure", text, expected={"a": [1, 2]}).reward == reward


def test_a_remote_ref_is_never_fetched(serve):
    server = serve(lambda request: "")
    server.RequestHandlerClass = lambda *args: server.requests.append("connected")
    schema = {"properties": {"a": {"$ref": f"{server.url}/schema.json"}}}
    with pytest.raises(ValueError, match="nothing is fetched"):
        Schema(schema=schema).check(Context())
    assert grade("schema", '{"a": 1}', schema=schema)[:2] == ("invalid_task", None)
    assert server.requests == []


@pytest.mark.parametrize(
    ("schema", "format"), [({"type": "dict"}, "json"), (BOAT, "csv"), ({"$ref": "#/none"}, "json")]
)
def test_a_schema_that_nothing_can_pass_is_refused(schema, format):
    with pytest.raises(ValueError, match=r"not a JSON Schema|always an array|not in the schema"):
        Schema(schema=schema, format=format).check(Context())


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "format"),
    [
        (LAUGHS, "yaml"),
        ("&a [*a]", "yaml"),
        ("!!python/object/apply:os.getpid []", "yaml"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "xml"),
        ("[" * 100_000, "json"),
        ("NaN", "json"),
        (f'"{"a" * 60}!"', "json"),
    ],
    ids=lambda text: text[:12],
)
def test_a_hostile_document_scores_0(text, format):
    assert grade("schema", text, schema={"type": "string", "pattern": "^(a+)+$"}, format=format)[:2] == ("graded", 0)


@pytest.mark.parametrize(
    ("format", "text", "member", "reward"),
    [
        ("json", '{"a": 19.99}', {"multipleOf": 0.01}, 1),
        ("json", '{"a": 19.995}', {"multipleOf": 0.01}, 0),
        ("toml", "a = nan", {"minimum": 0}, 0),
        ("xml", "<r><a>5</a></r>", {"enum": [5, "none"]}, 1),
        ("yaml", "a: 0x1F", {"const": 31}, 1),
        ("yaml", "a: 010", {"const": 10}, 1),
        ("yaml", "a: |\n  ```\n  x\n  ```", {"const": "```\nx\n```\n"}, 1),
        ("json", '{"a": "x"}', {"pattern": r"\p{L}"}, None),
    ],
)
def test_values_at_the_edges(format, text, member, reward):
    schema = {"type": "object", "properties": {"a": member}, "required": ["a"]}
    assert grade("schema", text, schema=schema, format=format).reward == reward


@pytest.mark.parametrize("format", ["json", "yaml"])
def test_the_limit_on_nesting(format):
    schema = {"type": "array", "items": {"$ref": "#"}}
    rewards = [grade("schema", "[" * n + "]" * n, schema=schema, format=format).reward for n in (100, 101, 5000)]
    assert rewards == [1, 0, 0]
