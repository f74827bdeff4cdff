"""Real MCP and OpenEnv servers, and a real browser, each carry an episode to a verdict."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from mcp import Client, StdioServerParameters

import compendium
from tests.support.examples import SOURCES, import_example
from tests.support.files import table
from tests.support.needs import program
from tests.support.processes import listening, wait_until
from tests.support.server import calling
from tests.support.tasks import moves, one_row, outcome, results_in, tasks

NOTES = (SOURCES / "task" / "notes" / "server.py").read_text()
TIDY = calling(("delete_note", {"text": "Paint the gate"}), ("add_note", {"text": "Oil the hinges"}))


def notes_task(settings, files=None):
    tools = {"name": "notes", "provider": "mcp", "settings": settings | {"state_tool": "dump"}, "files": files or {}}
    verifier = {"kind": "state", "settings": {"expected": {"notes": ["Buy twine", "Oil the hinges"]}}}
    return {"instructions": "Tidy up.", "tools": [tools], "verifier": verifier}


def test_mcp_over_stdio_is_fresh_for_each_attempt_and_hides_its_state(serve, tmp_path):
    program("bwrap")
    import_example("task/mcp.yaml", tmp_path / "data")
    model = serve(moves(calling(("list_notes", {}), ("dump", {}), ("add_note", {"words": 1})), TIDY))
    assert compendium.run(tmp_path / "data", tmp_path / "run", samples=2, concurrency=1, **model.launch)["score"] == 1
    listed, hidden, wrong, *_ = results_in(table(tmp_path / "run")[1])
    assert listed == "Buy twine\nPaint the gate" and "no tool 'dump'" in hidden and wrong.startswith("Error")
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == [
        "list_notes",
        "add_note",
        "delete_note",
    ]


def test_a_stdio_server_runs_in_a_sandbox_and_its_failures_are_no_score(serve, cli, tmp_path):
    program("bwrap")
    command, model = {"command": ["python3", "server.py"]}, serve(moves(TIDY))
    prying = tasks(tmp_path, notes_task(command, {"server.py": f"open({str(tmp_path / 'tasks.jsonl')!r})"}))
    cli("run", prying, "-o", tmp_path / "run", *model.flags).refused("'notes'", "No such file")
    assert model.requests == []
    dying = NOTES.replace("notes.add(text)", "__import__('os')._exit(1)")
    row = one_row(tasks(tmp_path, notes_task(command, {"server.py": dying})), tmp_path / "run", **model.launch)
    assert (*outcome(row), row["reason"]) == ("infra_error", None, "error", "server_failed")


def test_mcp_over_http_is_reached_only_where_the_launch_says(serve, cli, tmp_path):
    model = serve(moves(TIDY))
    with listening(sys.executable, SOURCES / "task" / "notes" / "server.py") as url:
        argv = ["run", tasks(tmp_path, notes_task({"url": f"{url}/mcp"})), "-o", tmp_path / "run", *model.flags]
        cli(*argv).refused(f"--server notes={url}/mcp")
        assert cli(*argv, "--server", f"notes={url}/mcp", "--json").json["score"] == 1
    cli(*argv[:3], tmp_path / "other", *model.flags, "--server", f"notes={url}/mcp").refused("'notes'")


async def deletes_twice(server):
    async with Client(server) as client:
        assert len((await client.list_tools()).tools) == 27
        results = [await client.call_tool("email_delete_email", {"email_id": "00000001"}) for _ in range(2)]
        results.append(await client.call_tool("email_delete_email", {}))
    return [(result.content[0].text, result.is_error) for result in results]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_provider_is_served_over_mcp(transport, tmp_path):
    import_example("workplace/rows.jsonl", tmp_path / "data")
    argv = ["-m", "compendium", "serve", str(tmp_path / "data"), "--mcp", "0"]
    if transport == "stdio":
        results = asyncio.run(deletes_twice(StdioServerParameters(command=sys.executable, args=argv)))
    else:
        with listening(sys.executable, *argv, "--port") as url:
            results = asyncio.run(deletes_twice(f"{url}/mcp"))
    assert [(text[:24], failed) for text, failed in results] == [
        ('{"output":"Email deleted', False),
        ('{"output":"Email not fou', False),
        ("Error: the argument 'ema", True),
    ]


def test_openenv_with_more_attempts_than_it_has_sessions(openenv_server, serve, tmp_path):
    import_example("task/openenv.yaml", tmp_path / "data")
    model = serve(moves(*(calling(("game_step", {"number": number})) for number in ("ten", 10, 15, 14, 1))))
    compendium.run(tmp_path / "data", tmp_path / "run", samples=9, servers={"game": openenv_server}, **model.launch)
    rows = table(tmp_path / "run")
    assert [outcome(row) for row in rows] == [("graded", 1, "environment_done")] * 9
    refused, *hints = results_in(rows[0])
    assert "number" in refused and [json.loads(hint) for hint in hints] == [
        {"hint": h} for h in ("Higher.", "Lower.", "Right.")
    ]
    assert "five guesses" in model.requests[0]["messages"][0]["content"]


def site_task(page, expected):
    verifier = {"kind": "state", "settings": {"expected": {"browser": expected}, "partial": True}}
    return {
        "instructions": "Use it.",
        "tools": [{"name": "browser", "files": {"index.html": page}}],
        "verifier": verifier,
    }


def test_a_browser_has_a_fresh_profile_and_reaches_only_its_site(serve, tmp_path):
    program("chromium")
    outside = serve(lambda request: "")
    page = f"""<a href="{outside.url}">Away</a><button>Add</button><button onclick="
        localStorage.count = +(localStorage.count || 0) + 1; confirm('Sure?');
        fetch('{outside.url}', {{method: 'POST', mode: 'no-cors', body: '{{}}'}}).catch(() => 0);
        new WebSocket('{outside.url.replace("http", "ws")}')">Add</button>"""
    add = {"role": "button", "name": "Add"}
    calls = [("browser_click", add), ("browser_click", add | {"nth": 2}), ("browser_open", {"path": outside.url})]
    calls += [("browser_open", {"path": "file:///etc/passwd"}), ("browser_click", {"role": "link", "name": "Away"})]
    model = serve(moves(calling(*calls)))
    dataset = tasks(tmp_path, site_task(page, {"storage": {"count": "1"}}))
    assert compendium.run(dataset, tmp_path / "run", samples=3, concurrency=2, **model.launch)["score"] == 1
    ambiguous, clicked, away, file, _ = results_in(table(tmp_path / "run")[0])
    assert "2 such elements" in ambiguous and 'button "Add"' in clicked and "only this site" in away and away == file
    assert outside.seen == [] and 'link "Away"' in model.requests[0]["messages"][0]["content"]


def test_ctrl_c_leaves_no_browser(serve, tmp_path):
    program("chromium")
    (scratch := tmp_path / "tmp").mkdir()
    model = serve(lambda request: calling(("browser_open", {})))
    argv = [
        "run",
        tasks(tmp_path, site_task("Hello", {"path": "/"})),
        "-o",
        tmp_path / "run",
        "-n",
        "4",
        "--max-turns",
        "9999",
    ]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(
        [sys.executable, "-m", "compendium", *argv, *model.flags], start_new_session=True, env=environment
    ) as run:
        wait_until(lambda: len(model.requests) > 8)
        below = psutil.Process(run.pid).children(recursive=True)
        assert any("chrom" in process.name() for process in below)
        os.killpg(run.pid, signal.SIGINT)
    assert (run.returncode, list(scratch.iterdir())) == (130, [])
    assert psutil.wait_procs(below, timeout=10)[1] == []


def test_a_browser_waits_for_short_timers_clicks_plain_text_and_reads_multipart_forms(serve, tmp_path):
    program("chromium")
    page = """<meta charset="utf-8"><div onclick="setTimeout(() => localStorage.late = '[1]', 400)">Later</div>
        <form method="post" enctype="multipart/form-data" action="/to"><input name="a" value="é"><button>Go</button>"""
    calls = [("browser_click", {"role": "text", "name": "Later"}), ("browser_click", {"role": "button"})]
    expected = {"storage": {"late": [1]}, "posts": [{"path": "/to", "data": {"a": "é"}}]}
    launch = serve(moves(calling(*calls))).launch
    assert one_row(tasks(tmp_path, site_task(page, expected)), tmp_path / "run", **launch)["reward"] == 1


def test_a_list_of_one_is_a_list_and_a_state_that_the_oracle_misses_is_no_score(tmp_path):
    program("bwrap")
    source = """from mcp.server import MCPServer
server = MCPServer("notes")
@server.tool()
def dump() -> list[str]: return ["Buy twine"]
@server.tool()
def rest() -> str: return "Rested."
server.run()"""
    task = notes_task({"command": ["python3", "server.py"]}, {"server.py": source})
    task["answer"] = [{"name": "rest", "arguments": {}}]
    reachable = task | {"verifier": {"kind": "state", "settings": {"expected": {"notes": ["Buy twine"]}}}}
    compendium.run(dataset := tasks(tmp_path, reachable, task), tmp_path / "run", agent="null")
    compendium.grade(dataset, tmp_path / "run", tmp_path / "again")
    for run in ("run", "again"):
        assert [(row["reward"], row["reason"]) for row in table(tmp_path / run)] == [
            (1, "correct"),
            (None, "oracle_fails"),
        ]
