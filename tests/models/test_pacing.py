"""Replicas, backing off, and the limits on requests and tokens."""

import json
import socket
import threading
import time

import pytest

import compendium
from tests.support.files import sums, table
from tests.support.server import Raw, adds, completion, in_turn


def dead_url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"http://127.0.0.1:{free.getsockname()[1]}/v1"


def test_replicas_share_the_load_and_a_dead_one_uses_up_no_retry(serve, cli, tmp_path):
    first, second, broken, empty = (
        serve(adds),
        serve(adds),
        serve(lambda request: Raw(500)),
        serve(lambda request: Raw(404)),
    )
    urls = [dead_url(), broken.url, empty.url, first.url, second.url]
    flags = [word for url in urls for word in ("--base-url", url)]
    launch = ["run", sums(tmp_path, 200), "--model", "m", "--retries", 0, "--concurrency", 4]
    result = cli(*launch, "-o", tmp_path / "run", *flags, "--json").json
    assert (result["score"], result["statuses"]["graded"]) == (1, 200)
    assert min(len(first.requests), len(second.requests)) > 50 > len(broken.requests) + len(empty.requests)
    assert list(result["failing_replicas"]) == [f"{url}/chat/completions" for url in urls[:3]]
    cli(*launch, "-o", tmp_path / "other", "--base-url", dead_url(), "--base-url", dead_url()).refused("Cannot reach")
    cli(*launch, "-o", tmp_path / "other", "--base-url", f"{first.url},{second.url}").refused("once for each replica")


def test_a_replica_that_comes_back_is_used_again(serve, tmp_path):
    steady = serve(lambda request: time.sleep(0.02) or adds(request))
    late = serve(lambda request: adds(request) if len(late.requests) > 1 else Raw(503))
    assert (
        compendium.run(sums(tmp_path, 60), tmp_path / "run", model="m", base_url=[late.url, steady.url], concurrency=1)[
            "score"
        ]
        == 1
    )
    assert len(late.requests) > 5


def test_concurrency_backs_off_to_what_the_server_takes(serve, tmp_path):
    slots = threading.Semaphore(8)

    def script(request):
        if not slots.acquire(blocking=False):
            return Raw(429)
        time.sleep(0.05)
        slots.release()
        return adds(request)

    model = serve(script)
    result = compendium.run(sums(tmp_path, 300), tmp_path / "run", concurrency=100, **model.launch)
    # The first hundred go at once. After those, about one in eleven is turned away.
    assert (result["statuses"]["graded"], len(model.requests) < 300 + 100 + 60) == (300, True)


def test_requests_keep_to_their_rate_and_the_wait_is_not_the_agent_s_time(serve, tmp_path):
    model, start = serve(adds), time.monotonic()
    result = compendium.run(
        sums(tmp_path, 12), tmp_path / "run", requests_per_minute=600, max_seconds=0.5, **model.launch
    )
    assert result["statuses"]["graded"] == 12
    assert all(when - start >= 0.1 * number - 0.01 for number, (when, _, _) in enumerate(model.seen))
    assert {row["retries"] for row in table(tmp_path / "run")} == {0}


def test_a_budget_of_tokens_leaves_the_run_unfinished_and_holds_across_resumes(serve, cli, tmp_path):
    model = serve(adds)
    launch = ["run", sums(tmp_path, 10), "-o", tmp_path / "run", "--concurrency", 1, *model.flags]
    for _ in range(2):
        outcome = cli(*launch, "--max-total-tokens", 16 * 4)
        assert (outcome.code, "6 attempts left" in outcome.out, len(model.requests)) == (1, True, 4)
    assert "UNFINISHED" in cli("report", tmp_path / "run").out
    assert (cli(*launch).code, len(table(tmp_path / "run"))) == (0, 10)


def test_the_limit_on_tokens_holds_for_a_server_that_reports_none(serve, tmp_path):
    choice = {"message": {"content": "word " * 800}, "finish_reason": "stop"}
    model, dataset = serve(lambda request: Raw(200, json.dumps({"choices": [choice]}))), sums(tmp_path, 10)
    for _ in range(2):
        result = compendium.run(dataset, tmp_path / "run", concurrency=1, max_total_tokens=2500, **model.launch)
        assert (result["left"], len(model.requests)) == (7, 3)


def test_no_attempt_waits_behind_the_rate_until_the_tokens_are_spent(serve, tmp_path):
    model, limits = serve(adds), {"max_total_tokens": 16 * 2, "requests_per_minute": 120}
    compendium.run(sums(tmp_path, 30), tmp_path / "run", **limits, **model.launch)
    assert 2 <= len(model.requests) < 10


@pytest.mark.parametrize(("text", "status"), [(None, "infra_error"), ("", "infra_error"), ("100", "graded")])
def test_a_prompt_that_a_filter_stops_is_not_scored(text, status, serve, tmp_path):
    model = serve(lambda request: completion(text, "content_filter"))
    assert compendium.run(sums(tmp_path, 1), tmp_path / "run", **model.launch)["statuses"][status] == 1


def test_only_the_wait_for_a_turn_is_not_the_agent_s_time(serve, tmp_path):
    compendium.compose(sums(tmp_path, 2), tmp_path / "pair")
    model = serve(lambda request: time.sleep(4 * (len(request["messages"]) > 1)) or "100")
    compendium.run(tmp_path / "pair", tmp_path / "run", max_seconds=2, requests_per_minute=6000, **model.launch)
    assert [(row["reward"], row["stop_reason"]) for row in table(tmp_path / "run")] == [(0.5, "max_seconds")]


@pytest.mark.parametrize(("fresh", "status"), [(True, "infra_error"), (False, "graded")])
def test_a_later_prompt_that_is_too_long_by_itself_is_not_scored(fresh, status, serve, tmp_path):
    compendium.compose(sums(tmp_path, 2), tmp_path / "pair", fresh=fresh)
    model = serve(in_turn("100", Raw(400, "over the maximum context length")))
    assert compendium.run(tmp_path / "pair", tmp_path / "run", **model.launch)["statuses"][status] == 1


def test_a_busy_replica_is_waited_for_beside_one_that_has_no_model(serve, tmp_path):
    busy, empty = serve(in_turn(Raw(429, "", (("Retry-After", "1"),)), "100")), serve(lambda request: Raw(404))
    assert compendium.run(sums(tmp_path, 1), tmp_path / "run", model="m", base_url=[busy.url, empty.url])["score"] == 1
    assert busy.seen[1][0] - busy.seen[0][0] >= 0.99
