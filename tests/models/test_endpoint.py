"""Which failures of an endpoint are retried, recorded, or stop the run."""

import json
import socket

import pytest

import compendium
from tests.support.files import sums, table, tree
from tests.support.server import Raw, adds, completion, in_turn

KEY = "sk-test-0123456789"


@pytest.mark.parametrize(
    "fault",
    [
        Raw(500),
        Raw(429),
        Raw(0),
        Raw(200, '{"choices": []}'),
        Raw(200, '{"cho'),
        completion(None, None),
        completion("1", "abort"),
    ],
)
def test_a_passing_fault_is_retried(fault, serve, tmp_path):
    compendium.run(sums(tmp_path, 1), tmp_path / "run", **serve(in_turn(fault, "100")).launch)
    assert [(row["reward"], row["retries"]) for row in table(tmp_path / "run")] == [(1, 1)]


def test_retry_after_is_honoured(serve, tmp_path):
    model = serve(in_turn(Raw(429, headers=[("Retry-After", "1")]), "100"))
    compendium.run(sums(tmp_path, 1), tmp_path / "run", **model.launch)
    assert model.seen[1][0] - model.seen[0][0] >= 1


def test_a_refused_request_is_not_retried_and_the_run_exits_1(serve, cli, tmp_path):
    model = serve(in_turn("100", Raw(400, '{"error": {"message": "the prompt is too long"}}')))
    done = cli("run", sums(tmp_path, 2), "-o", tmp_path / "run", "--concurrency", 1, *model.flags)
    assert (done.code, len(model.requests)) == (1, 2)
    assert "score 1.000 (1 graded, 1 infra_error)" in done.out and "too long" in done.out


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Raw(401, json.dumps({"error": {"message": f"Incorrect key {KEY}"}})), "$OPENAI_API_KEY"),
        (Raw(404, '{"error": {"message": "The model `scripted` does not exist"}}'), "model's name"),
        (Raw(400, "API key not valid"), "$OPENAI_API_KEY"),
        (Raw(404, "Not Found"), "base URL"),
        (Raw(200, "<html>", [("Content-Type", "text/html")]), "web page"),
    ],
)
def test_a_wrong_key_model_or_url_stops_the_run_at_once(reply, words, serve, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    model = serve(lambda request: reply)
    done = cli("run", sums(tmp_path, 50), "-o", tmp_path / "run", "--concurrency", 2, *model.flags)
    done.refused(words)
    assert len(model.requests) <= 2 and KEY not in done.err and not (tmp_path / "run").exists()


def test_a_server_that_is_down_stops_the_run(cli, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        cli("run", sums(tmp_path), "-o", tmp_path / "run", "--model", "m", "--base-url", url).refused("Cannot reach")


def test_the_key_and_the_sampling_are_sent_and_the_key_is_never_stored(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    model = serve(in_turn(Raw(500, f"no luck for {KEY}"), "101"))
    sampling = {"temperature": 0, "max_tokens": 9, "extra_body": {"seed": 1}}
    compendium.run(sums(tmp_path, 2), tmp_path / "run", api_key_env="MY_KEY", retries=0, **sampling, **model.launch)
    assert (model.seen[0][1], model.seen[0][2]["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert model.requests[0].items() >= {"model": "scripted", "temperature": 0, "max_tokens": 9, "seed": 1}.items()
    assert KEY not in str(table(tmp_path / "run")) + str(tree(tmp_path / "run"))


@pytest.mark.parametrize(
    ("reply", "status", "stop_reason"),
    [
        (completion("Let me see, \\boxed{10", "length"), "extraction_error", "length"),
        (completion(None, "length", reasoning_content="\\boxed{100}"), "extraction_error", "length"),
        (completion([{"type": "text", "text": "\\boxed{100}"}]), "graded", "stop"),
        (completion("\ud83d \\boxed{100}"), "graded", "stop"),
    ],
)
def test_shapes_of_replies(reply, status, stop_reason, serve, tmp_path):
    result = compendium.run(sums(tmp_path, 1), tmp_path / "run", encoding="boxed", **serve(lambda _: reply).launch)
    assert [(row["status"], row["stop_reason"]) for row in table(tmp_path / "run")] == [(status, stop_reason)]
    assert result["truncated"] == (stop_reason == "length")


def test_the_whole_route_may_be_given_as_the_base_url(serve, tmp_path):
    model = serve(adds)
    compendium.run(sums(tmp_path, 1), tmp_path / "run", model="m", base_url=f"{model.url}/chat/completions/")
    assert model.seen[0][1] == "/v1/chat/completions"
