"""Real command-line agents and the official SDKs, against the recording endpoint."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from compendium.agents.outside.command import read_command
from tests.support.examples import import_example
from tests.support.needs import program
from tests.support.server import Raw, completion, in_turn
from tests.support.tasks import TOUCH, moves, on, one_row, outcome, tasks

QUESTION = {"instructions": "What is 'six' times $(seven)?", "kind": "number", "answer": 42}
POST = """
import json, os, sys, urllib.request
def post(messages, key=os.environ["OPENAI_API_KEY"]):
    body, headers = json.dumps({"messages": messages}).encode(), {"Authorization": f"Bearer {key}"}
    return json.load(urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)))
ask = lambda text="Hi": post([{"role": "user", "content": text}])
"""


def python(code):
    return f"{sys.executable} -c {shlex.quote(code)}"


@pytest.fixture
def attempt(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-real-key")

    def run(command, script, draft=QUESTION, host="bubblewrap", **launch):
        run.model = serve(script)
        row = one_row(
            tasks(tmp_path, draft), tmp_path / "run", agent_command=command, **run.model.launch, **on(host), **launch
        )
        assert "the-real-key" not in json.dumps([row, run.model.requests])
        return row

    return run


def test_mini_swe_agent_solves_a_workspace_task(serve, tmp_path):
    program("mini"), program("bwrap")
    import_example("task/shell.yaml", tmp_path / "data")
    work = "printf 'Mull 61\\nArran 52\\nBute 34\\n' > ports.txt; rm draft.txt"
    model = serve(moves("cat crossings.csv", work, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"))
    command = (
        "MSWEA_CONFIGURED=1 MSWEA_COST_TRACKING=ignore_errors LITELLM_LOCAL_MODEL_COST_MAP=True "
        'mini -y --exit-immediately -m "openai/$COMPENDIUM_MODEL" -t "$COMPENDIUM_PROMPT"'
    )
    row = one_row(tmp_path / "data", tmp_path / "run", agent_command=command, **model.launch)
    assert outcome(row) == ("graded", 1, "stop"), row["detail"]
    messages = json.loads(row["messages"])
    assert [message["role"] for message in messages] == ["system", "user", *["assistant", "tool"] * 2, "assistant"]
    assert (
        "busiest port" in messages[1]["content"]
        and "Mull,61" in messages[3]["content"]
        and row["completion_tokens"] == 15
    )
    assert one_row(tmp_path / "data", tmp_path / "again", transcripts=tmp_path / "run")["reward"] == 1


TWO_CALLS = completion(
    "Looking.",
    "tool_calls",
    reasoning_content="Hm.",
    tool_calls=[
        {"id": id, "type": "function", "function": {"name": "look", "arguments": json.dumps({"at": id})}} for id in "ab"
    ],
)
OPENAI = """
import openai, os
client, tools = openai.OpenAI(_strict_response_validation=True), [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
messages = [{"role": "system", "content": [{"type": "text", "text": "One."}, {"type": "text", "text": "Two."}]}, {"role": "user", "content": os.environ["COMPENDIUM_PROMPT"]}]
with client.chat.completions.stream(model="any", messages=messages, tools=tools, max_completion_tokens=77, stream_options={"include_usage": True}) as stream:
    said = stream.get_final_completion()
assert said.usage.completion_tokens == 5 and said.choices[0].finish_reason == "tool_calls"
messages.append(said.choices[0].message)
messages += [{"role": "tool", "tool_call_id": call.id, "content": call.function.arguments[-3]} for call in said.choices[0].message.tool_calls[::-1]]
assert client.chat.completions.create(model="any", messages=messages, tools=tools).choices[0].message.content == "42"
"""
ANTHROPIC = """
import anthropic, sys
client, messages = anthropic.Anthropic(_strict_response_validation=True), [{"role": "user", "content": sys.stdin.read()}]
system = [{"type": "text", "text": "One."}, {"type": "text", "text": "Two.", "cache_control": {"type": "ephemeral"}}]
same = {"model": "any", "system": system, "tools": [{"name": "look", "input_schema": {"type": "object"}}]}
with client.messages.stream(messages=messages, max_tokens=77, **same) as stream:
    said = stream.get_final_message()
assert [block.type for block in said.content] == ["thinking", "text", "tool_use", "tool_use"] and said.stop_reason == "tool_use"
results = [{"type": "tool_result", "tool_use_id": block.id, "content": block.input["at"]} for block in said.content[:1:-1]]
messages += [{"role": "assistant", "content": said.content}, {"role": "user", "content": results}]
assert client.messages.count_tokens(messages=messages, **same).input_tokens > 0
assert client.messages.create(messages=messages, max_tokens=77, **same).content[0].text == "42"
"""


@pytest.mark.parametrize("agent", [OPENAI, ANTHROPIC], ids=["openai", "anthropic"])
def test_the_official_sdks_stream_and_keep_system_lists_and_the_order_of_results(agent, attempt):
    row = attempt(python(agent), in_turn(TWO_CALLS, "42"))
    assert outcome(row) == ("graded", 1, "stop"), row["detail"]
    first, second = attempt.model.requests
    system, user, said, *results = second["messages"]
    assert (first["model"], first["max_tokens"], first["tools"][0]["function"]["name"]) == ("scripted", 77, "look")
    assert system["content"] == [{"type": "text", "text": text} for text in ("One.", "Two.")]
    assert user["content"].startswith(QUESTION["instructions"]) and said["reasoning_content"] == "Hm."
    assert [(result["tool_call_id"], result["content"]) for result in results] == [("b", "b"), ("a", "a")]
    assert len(json.loads(row["messages"])) == 6 and attempt.model.seen[0][2]["Authorization"] == "Bearer the-real-key"


def test_the_task_s_tools_reach_it_over_mcp(serve, tmp_path):
    program("bwrap")
    import_example("workplace/rows.jsonl", tmp_path / "data")
    agent = f"""{POST}
import asyncio, mcp
async def main():
    async with mcp.Client(json.loads(os.environ["COMPENDIUM_MCP_CONFIG"])["mcpServers"]["task"]["url"]) as client:
        body = ask()["choices"][0]["message"]["content"]
        await client.call_tool("email_reply_email", {{"email_id": "00000001", "body": body}})
asyncio.run(main())"""
    launch = serve(lambda request: "Order ten more.").launch
    row = one_row(tmp_path / "data", tmp_path / "run", agent_command=python(agent), limit=1, **launch)
    assert outcome(row) == ("graded", 1, "stop"), row["detail"]


@pytest.mark.parametrize("host", ["bubblewrap", "docker"])
def test_it_has_a_token_for_its_attempt_and_no_other_way_out(host, attempt):
    agent = f"""{POST}
try: post([], key="guess")
except OSError as error: ask(f"{{error.code}} {{dict(os.environ)}} {{[word for word in open('/proc/net/dev').read().split() if word[:2] in ('lo', 'et', 'en')]}}")
open("done", "w")"""
    row = attempt(f"python3 -c {shlex.quote(agent)}", lambda request: "Hello.", TOUCH, host)
    assert outcome(row) == ("graded", 1, "stop"), row["detail"]
    ((said,),) = (request["messages"] for request in attempt.model.requests)
    assert said["content"].startswith("401 ") and "attempt-" in said["content"] and said["content"].endswith("['lo:']")


@pytest.mark.parametrize(
    ("code", "replies", "launch", "ending"),
    [
        (
            "open('done', 'w')\nwhile True:\n try: ask()\n except OSError: pass",
            ["Hi."],
            {"max_turns": 3},
            ("graded", 1, "max_turns"),
        ),
        (
            "open('done', 'w'); ask(); __import__('time').sleep(99)",
            ["Hi."],
            {"max_seconds": 3},
            ("graded", 1, "max_seconds"),
        ),
        ("open('done', 'w'); ask(); sys.exit(3)", ["Hi."], {}, ("graded", 1, "agent_exited")),
        (
            "ask(); open('done', 'w'); ask()",
            ["Hi.", Raw(400, "context_length_exceeded")],
            {},
            ("graded", 1, "context_length"),
        ),
        ("ask(); ask()", ["Hi.", Raw(500)], {"retries": 0}, ("infra_error", None, "error")),
        ("import not_installed", ["Hi."], {}, ("infra_error", None, "error")),
    ],
)
def test_limits_are_graded_and_faults_are_not(code, replies, launch, ending, attempt):
    assert outcome(attempt(f"python3 -c {shlex.quote(POST + code)}", in_turn(*replies), TOUCH, **launch)) == ending


def test_side_calls_are_recorded_and_are_not_the_answer(attempt):
    agent = f"""{POST}
start = [{{"role": "user", "content": "Work"}}]
post([*start, post(start)["choices"][0]["message"], {{"role": "user", "content": "Go on"}}])
ask("Give a title")"""
    row = attempt(f"python3 -c {shlex.quote(agent)}", in_turn("Hm.", "42", "A title"))
    assert row["reward"] == 1 and [m.get("conversation") for m in json.loads(row["messages"])] == [None] * 4 + [1] * 2


def test_a_mount_that_would_show_the_dataset_is_refused(cli, serve, tmp_path):
    argv = ["run", tasks(tmp_path, TOUCH), "-o", tmp_path / "run", *serve(moves()).flags, "--agent-command", "true"]
    cli(*argv, "--agent-mount", tmp_path).refused("would see", "tasks")


@pytest.mark.parametrize("host", ["bubblewrap", "docker"])
def test_it_runs_for_each_step_and_breaking_it_voids_nothing(host, attempt):
    agent = POST + "ask(sys.stdin.read()); open('json.py' if os.path.exists('done') else 'done', 'w').write('1/0')"
    row = attempt(f"python3 -c {shlex.quote(agent)}", lambda request: "Hello.", {"steps": [TOUCH] * 3}, host)
    assert outcome(row) == ("graded", 1, "agent_exited"), row["detail"]
    assert "[assistant]\nHello." in attempt.model.requests[1]["messages"][0]["content"]


def test_a_version_managers_shim_stands_for_its_program(attempt, tmp_path, monkeypatch):
    root = tmp_path / ".manager"
    scripts = {
        "bin/manager": f"echo {Path(sys.base_prefix, 'bin/python3')}",
        "shims/python3": f"exec {root}/libexec/run",
    }
    for name, line in scripts.items():
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text(f"#!/bin/sh\n{line}\n")
        (root / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{root}/shims:{os.environ['PATH']}")
    row = attempt(f"python3 -c {shlex.quote(POST + 'ask()')}", in_turn("42"))
    assert outcome(row) == ("graded", 1, "stop"), row["detail"]


@pytest.mark.parametrize(
    ("name", "folder", "flags"),
    [("python", "agent", []), ("python3", "agent", []), ("python3", "agent", ["--copies"]), ("py", "home", [])],
)
def test_a_virtual_environment_runs_and_shows_nothing_beside_it(name, folder, flags, attempt, tmp_path):
    (link := tmp_path / "home" / "bin" / name).parent.mkdir(parents=True)
    link.symlink_to(os.path.realpath(sys.executable))
    (secret := tmp_path / "home" / "secret").touch()
    (tmp_path / "home" / "lib" / "python3.1").mkdir(parents=True)
    (tmp_path / "home" / "lib" / "python3.1" / "os.py").touch()
    subprocess.run([link, "-m", "venv", "--without-pip", *flags, tmp_path / folder], check=True)
    code = f"{POST}ask(str(os.path.exists({str(secret)!r})))"
    row = attempt(f"{tmp_path}/{folder}/bin/python -c {shlex.quote(code)}", lambda request: "42")
    assert outcome(row) == ("graded", 1, "stop"), row["detail"]
    assert attempt.model.requests[0]["messages"][0]["content"] == "False"


def test_a_python_installed_in_a_home_folder_shows_only_its_programs_and_libraries(tmp_path):
    for name in ("bin/python3", "lib/python3.11/os.py", ".ssh/key", "share/keyring"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch(0o755)
    assert read_command(f"{tmp_path}/bin/python3 a.py", [], []).mounts == (f"{tmp_path}/bin", f"{tmp_path}/lib")


def test_an_environment_is_shown_whole_unless_its_folder_holds_other_things(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    (tmp_path / "share").mkdir()
    assert str(tmp_path) in read_command(f"{tmp_path}/bin/python", [], []).mounts
    (agent := tmp_path / "scripts" / "agent").parent.mkdir()
    agent.touch(0o755)
    mounts = read_command(str(agent), [], []).mounts
    assert str(agent) in mounts and not {str(tmp_path), str(tmp_path / "share")} & set(mounts)
