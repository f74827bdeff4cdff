"""Small agentic tasks, and models that follow a list of moves."""

import json

import compendium
from tests.support.files import table, write_lines
from tests.support.needs import docker_image, program
from tests.support.server import calling

HOSTS = ("simulator", "bubblewrap", "docker")
TOUCH = {"instructions": "Make the file done.", "answer": "touch done", "tests": {"test.sh": "test -e done"}}


def tasks(folder, *drafts):
    result = compendium.import_corpus("task", write_lines(folder / "tasks.jsonl", drafts), folder / "tasks")
    assert not result["rejections"], result["examples"]
    return folder / "tasks"


def on(host):
    """The options of a run in this binding."""
    if host == "docker":
        return {"binding": host, "sandbox_image": docker_image()}
    program("bwrap")
    return {"binding": host}


def moves(*turns):
    """Takes one turn for each of the assistant's so far, then says "Done.". A text is a bash command."""

    def script(request):
        taken = sum(message["role"] == "assistant" for message in request["messages"])
        turn = turns[taken] if taken < len(turns) else None
        return "Done." if turn is None else calling(("bash", {"command": turn})) if isinstance(turn, str) else turn

    return script


def one_row(dataset, folder, **launch):
    compendium.run(dataset, folder, **launch)
    (row,) = table(folder)
    return row


def outcome(row):
    return row["status"], row["reward"], row["stop_reason"]


def results_in(row):
    return [message["content"] for message in json.loads(row["messages"]) if message["role"] == "tool"]


def with_oracles(spec, *answers):
    checks = (check.model_copy(update={"oracle": one}) for check, one in zip(spec.private.checks, answers, strict=True))
    return spec.model_copy(update={"private": spec.private.model_copy(update={"checks": tuple(checks)})})
