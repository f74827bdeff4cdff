"""What the three clients send fits the official SDKs' types, and they read what those types hold."""

import json

import anthropic.types.message_create_params
import openai.types.chat.completion_create_params
import openai.types.responses.response_create_params
import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletion
from openai.types.responses import Response
from pydantic import TypeAdapter

from tests.support.examples import SOURCES
from tests.support.server import Raw, in_turn
from tests.support.tasks import one_row, outcome, tasks

PICTURE = (SOURCES / "task" / "image.yaml").read_text().rpartition("base64: ")[2].strip()
TASK = {
    "instructions": "Add the squares to the number in a.txt.",
    "kind": "number",
    "answer": 7,
    "messages": [
        {"role": "system", "content": "Be exact."},
        {"role": "user", "content": "Hi."},
        {"role": "assistant", "content": "Hello."},
    ],
    "files": {"a.txt": "4"},
    "images": {"a.png": {"base64": PICTURE}},
}
CALLS = [("c1", "read_file", {"path": "a.txt"}), ("c2", "read_file", {"path": "none"})]


def chat(text, calls, cut=False):
    made = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for id, name, given in calls
    ]
    message = {"role": "assistant", "content": text, "reasoning_content": "Hm.", "tool_calls": made or None}
    choice = {"index": 0, "message": message, "finish_reason": "length" if cut else "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13}
    return ChatCompletion(id="a", object="chat.completion", created=0, model="m", choices=[choice], usage=usage)


def responses(text, calls, cut=False):
    thought = {
        "type": "reasoning",
        "id": "r",
        "summary": [{"type": "summary_text", "text": "Hm."}],
        "encrypted_content": "sealed",
    }
    said = {
        "type": "message",
        "id": "m",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": text, "annotations": []}],
    }
    made = [
        {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(given)}
        for id, name, given in calls
    ]
    details = {
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 1},
    }
    return Response(
        id="a",
        object="response",
        created_at=0,
        model="m",
        parallel_tool_calls=True,
        tool_choice="auto",
        tools=[],
        output=[thought, said, *made],
        status="incomplete" if cut else "completed",
        incomplete_details={"reason": "max_output_tokens"} if cut else None,
        usage={"input_tokens": 10, "output_tokens": 3, "total_tokens": 13, **details},
    )


def messages(text, calls, cut=False):
    made = [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in calls]
    return Message(
        id="a",
        type="message",
        role="assistant",
        model="m",
        content=[{"type": "thinking", "thinking": "Hm.", "signature": "sealed"}, {"type": "text", "text": text}, *made],
        stop_reason="max_tokens" if cut else "tool_use" if calls else "end_turn",
        usage={"input_tokens": 4, "cache_read_input_tokens": 6, "output_tokens": 3},
    )


APIS = {
    "chat": (
        chat,
        openai.types.chat.completion_create_params.CompletionCreateParamsNonStreaming,
        "/v1/chat/completions",
    ),
    "responses": (
        responses,
        openai.types.responses.response_create_params.ResponseCreateParamsNonStreaming,
        "/v1/responses",
    ),
    "anthropic": (messages, anthropic.types.message_create_params.MessageCreateParamsNonStreaming, "/v1/messages"),
}
SETTINGS = {
    "chat": {"reasoning_effort": "high", "max_completion_tokens": 99},
    "responses": {"reasoning": {"effort": "high"}, "max_output_tokens": 99, "store": False},
    "anthropic": {"output_config": {"effort": "high"}, "thinking": {"type": "adaptive"}, "max_tokens": 99},
}


def walked(value):
    """Pydantic checks an `Iterable` only as it is gone through, and drops the keys that a type does not have."""
    if isinstance(value, dict):
        return {name: walked(member) for name, member in value.items()}
    return value if isinstance(value, str) or not hasattr(value, "__iter__") else [walked(item) for item in value]


def sent(reply):
    return Raw(200, reply.model_dump_json(exclude_none=True))


@pytest.mark.parametrize("api", APIS)
def test_an_episode_with_an_image_reasoning_and_parallel_calls(api, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY" if api == "anthropic" else "OPENAI_API_KEY", "a-key")
    reply, request_type, route = APIS[api]
    model = serve(in_turn(sent(reply("Let me look.", CALLS)), sent(reply("7", [], cut=True))))
    row = one_row(
        tasks(tmp_path, TASK), tmp_path / "run", api=api, reasoning_effort="high", max_tokens=99, **model.launch
    )
    assert (*outcome(row), row["prompt_tokens"], row["completion_tokens"]) == ("graded", 1, "length", 20, 6)
    assert json.loads(row["messages"])[-1]["reasoning_content"] == "Hm."
    text, (_, path, headers) = json.dumps(last := model.requests[1]), model.seen[1]
    assert path == route and headers.get("x-api-key", headers.get("Authorization")).endswith("a-key")
    assert last.items() >= SETTINGS[api].items() and PICTURE in text and ("Hm." if api == "chat" else "sealed") in text
    assert text.index("Be exact.") >= 0 and text.index('"4"') < text.index("there is no file")
    for message in last["messages"] if api == "chat" else ():
        message.pop("reasoning_content", None)  # Servers that give it take it back, and OpenAI's gives none.
    adapter = TypeAdapter(request_type)
    assert walked(adapter.validate_python(last)) == last


@pytest.mark.parametrize(
    ("refusal", "gone"),
    [
        ("'max_tokens' is not supported. Use 'max_completion_tokens'.", '"max_tokens"'),
        ("reasoning_content is not allowed", "Hm."),
    ],
)
def test_a_chat_server_s_refusal_says_what_it_takes(refusal, gone, serve, tmp_path):
    def script(request):
        is_first = request["messages"][-1]["role"] == "user"
        return Raw(400, refusal) if gone in json.dumps(request) else sent(chat("7", CALLS * is_first))

    assert one_row(tasks(tmp_path, TASK), tmp_path / "run", max_tokens=99, **serve(script).launch)["reward"] == 1


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("responses", {"status": "failed", "output": [], "error": {"code": "server_error"}}),
        ("responses", {"status": "in_progress", "output": []}),
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error"}}),
        ("anthropic", {"content": [], "stop_reason": None}),
    ],
)
def test_an_unfinished_reply_is_no_score(api, body, serve, tmp_path):
    launch = serve(lambda request: Raw(200, json.dumps(body))).launch
    assert one_row(tasks(tmp_path, TASK), tmp_path / "run", api=api, retries=0, **launch)["status"] == "infra_error"
