"""The prefix and mask rules, with a real tokenizer and real chat templates."""

import asyncio
import json
import random
import time
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import compendium
from compendium import BatchRefused, CompendiumError, Launch, Rewards, TokenReply, TrajectoryRunner
from compendium.training.policies import TokensIn
from compendium.training.templates import Rendered, Template, for_template, template_of
from tests.support.files import sums, table
from tests.support.needs import docker_image, program
from tests.support.server import Raw, calling, completion, in_turn
from tests.support.tasks import TOUCH, tasks

TEMPLATES = ["qwen2_5", "qwen3", "renderers"]
TOOLS = [{"type": "function", "function": {"name": "look", "description": "Looks.", "parameters": {"type": "object"}}}]
WORDS = st.lists(
    st.sampled_from(["the", "tokenization", "naïve", "日本", "🙂", "12345", "a\n\nb", "x  y", "{}"]),
    min_size=1,
    max_size=4,
).map(" ".join)
TURNS = st.lists(
    st.tuples(st.none() | WORDS, WORDS, st.lists(WORDS, max_size=2), st.booleans(), WORDS), min_size=2, max_size=4
)


def call(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def sampled(tokenizer, text, dice):
    """Tokens that spell `text`, and that encoding it would not give."""
    whole, ids = tokenizer.encode(text, add_special_tokens=False), []
    for id in whole:
        piece = tokenizer.convert_ids_to_tokens(id)
        is_split = dice.random() < 0.5 and piece.isalnum()
        ids += tokenizer.convert_tokens_to_ids(list(piece)) if is_split else [id]
    return ids


def own(sequence):
    """Each run of tokens under the mask."""
    pairs = zip(sequence.loss_mask, sequence.response_ids, strict=True)
    return [[id for _, id in run] for mask, run in groupby(pairs, lambda pair: pair[0]) if mask]


class Engine:
    """Says each text in turn, in every session."""

    def __init__(self, tokenizer, *texts):
        self.tokenizer, self.texts, self.turns, self.dice = tokenizer, texts, {}, random.Random(0)

    async def __call__(self, request):
        turns = self.turns.setdefault(request.session, [])
        text, is_cut = text if isinstance(text := self.texts[len(turns)], tuple) else (text, False)
        ids = sampled(self.tokenizer, text, self.dice)
        ids = ids[: max(1, len(ids) // 2)] if is_cut else [*ids, request.stop_ids[0]]
        is_cut |= len(ids) > (most := request.sampling.get("max_tokens", 10**9))
        turns.append((request, ids := ids[:most]))
        return TokenReply(ids, [-1.0] * len(ids), "length" if is_cut else "stop")


@pytest.mark.parametrize("name", TEMPLATES)
def test_each_prompt_starts_with_the_last_and_the_mask_is_the_model_s_tokens(tokenizers, name):
    tokenizer, template, drifted = tokenizers[name], template_of(tokenizers[name]), []
    assert type(template) is (Rendered if name == "renderers" else Template)

    async def episode(turns):
        texts = [
            (
                (f"<think>\n{thought}\n</think>\n\n" if thought else "")
                + "\n".join([said, *(call("look", at=at) for at in looks)]),
                is_cut,
            )
            for thought, said, looks, is_cut, _ in turns
        ]
        policy = TokensIn(template, engine := Engine(tokenizer, *texts), {})
        messages, heard = [{"role": "user", "content": "Look around."}], []
        for _, _, looks, is_cut, answer in turns:
            message = (await policy.complete(messages, TOOLS, None, None)).message
            calls = message.get("tool_calls", [])
            assert is_cut or [json.loads(one["function"]["arguments"])["at"] for one in calls] == looks
            results = [{"role": "tool", "tool_call_id": one["id"], "content": answer} for one in calls]
            messages = [*messages, message, *(results or [{"role": "user", "content": answer}])]
            wrapped = "\n".join([f"<tool_response>\n{answer}\n</tool_response>"] * len(calls)) or answer
            heard.append("<|im_end|>" * is_cut + f"\n<|im_start|>user\n{wrapped}<|im_end|>\n<|im_start|>assistant\n")
        (asked,), (sequence,) = engine.turns.values(), policy.sequences
        for (before, ids), (after, _), between in zip(asked, asked[1:], heard, strict=False):
            assert after.prompt_ids[: (size := len(before.prompt_ids + ids))] == before.prompt_ids + ids
            # A renderer also closes a thought that was cut off.
            assert template.decode(after.prompt_ids[size:]).removeprefix("</think>") == between
        assert sequence.prompt_ids + sequence.response_ids == asked[-1][0].prompt_ids + asked[-1][1]
        assert (own(sequence), sequence.rebuilt) == ([ids for _, ids in asked], False)
        assert sequence.logprobs == [-mask for mask in sequence.loss_mask]
        drifted.append(template.encode(template.decode(sequence.response_ids)) != sequence.response_ids)

    settings(max_examples=100)(given(TURNS)(lambda turns: asyncio.run(episode(turns))))()
    assert sum(drifted) > 50


def test_a_changed_history_or_tool_list_starts_a_new_sequence_and_images_come_once(tokenizers):
    def seen(url):
        return {
            "role": "user",
            "content": [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "And?"}],
        }

    async def episode():
        messages = [seen("data:first")]
        for added, tools in ((seen("data:second"), []), (seen("data:third"), []), (seen("data:fourth"), TOOLS)):
            messages += [(await policy.complete(messages, tools, None, None)).message, added]
        await policy.complete([seen("data:other"), *messages[1:]], TOOLS, None, None)

    template = template_of(tokenizers["qwen3_vl"])
    policy = TokensIn(template, engine := Engine(template.tokenizer, *["A cat."] * 4), {})
    asyncio.run(episode())
    (asked,), first = engine.turns.values(), policy.sequences[0]
    assert [len(own(sequence)) for sequence in policy.sequences] == [2, 1, 1]
    assert first.images == [(0, "data:first"), (len(asked[0][0].prompt_ids + asked[0][1]), "data:second")]
    assert template.decode(first.prompt_ids + first.response_ids).count("<|image_pad|>") == 2
    assert asked[1][0].images == ["data:first", "data:second"]


def run(dataset, tokenizer, keys, launch, deadline=None, **options):
    with Rewards(dataset, **options) as rewards:
        return asyncio.run(TrajectoryRunner(rewards, tokenizer, deadline=deadline).run(keys, launch))


@pytest.fixture
def dataset(tmp_path):
    program("bwrap")
    return tasks(tmp_path, TOUCH, {"instructions": "What is 1 + 1?", "kind": "number", "answer": "2"})


SHELL, SUM = "tasks-000000.state", "tasks-000001.boxed"
TOUCHING = f"<think>\nEasy.\n</think>\n\n{call('bash', command='touch done; echo made')}"


@pytest.mark.parametrize("engine", ["local", "harbor"])
def test_a_mixed_batch_comes_back_in_order(dataset, tokenizers, engine, request, tmp_path):
    if engine == "harbor":
        request.getfixturevalue("plugins")
    tokenizer = tokenizers["qwen3"]
    scripts = [
        (TOUCHING, "Done."),
        ("\\boxed{2}",),
        ("2",),
        ("<tool_call>{oops</tool_call>", "Sorry."),
        (TOUCHING, "Done."),
    ]
    engines = [Engine(tokenizer, *script) for script in scripts]
    launches = [
        Launch(generate=one, engine=engine, max_response_tokens=5 if one is engines[-1] else None) for one in engines
    ]
    batch = run(dataset, tokenizer, [SHELL, SUM, SUM, SHELL, SHELL], launches, archive=tmp_path / "run")
    assert [(one.reward, one.stop_reason) for one in batch] == [
        (1, "stop"),
        (1, "stop"),
        (0, "stop"),
        (0, "stop"),
        (0, "length"),
    ]
    for one, made in zip(batch, engines, strict=True):
        (sequence,), (asked,) = one.sequences, made.turns.values()
        assert own(sequence) == [ids for _, ids in asked]
    assert "<tool_response>\nmade" in tokenizer.decode(batch[0].sequences[0].response_ids)
    assert [row["reward"] for row in table(tmp_path / "run")] == [1, 1, None, 0, 0]


def test_a_stock_agent_of_harbor_gives_tokens(dataset, tokenizers, plugins, tmp_path):
    (tmp_path / "harbor.yaml").write_text("agent: {kwargs: {record_terminal_session: false}}")
    commands = [{"keystrokes": "touch done\n", "duration": 0.1}]
    said = json.dumps({"analysis": "a", "plan": "p", "commands": commands, "task_complete": True})
    engine = Engine(tokenizers["qwen3"], *[said] * 3)
    launch = Launch(generate=engine, engine="harbor", agent="terminus-2", harbor_config=tmp_path / "harbor.yaml")
    (made,) = run(dataset, tokenizers["qwen3"], [SHELL], launch, sandbox_image=docker_image(), retries=0)
    (sequence,), (asked,) = made.sequences, engine.turns.values()
    assert (made.reward, own(sequence)) == (1, [ids for _, ids in asked])


@pytest.mark.parametrize("engine", ["local", "harbor"])
def test_a_straggler_and_a_broken_engine_are_faults(tokenizers, engine, request, tmp_path):
    async def stalls(request):
        await asyncio.sleep(600)

    async def breaks(request):
        raise ConnectionError

    if engine == "harbor":
        request.getfixturevalue("plugins")
    tokenizer, keys = tokenizers["qwen3"], ["sums-000001.plain"] * 3
    good, *bad = (
        Launch(generate=one, engine=engine, max_seconds=600) for one in (Engine(tokenizer, "101"), stalls, breaks)
    )
    with Rewards(sums(tmp_path), on_fault="mask", retries=0) as rewards:
        start = time.monotonic()
        asyncio.run(TrajectoryRunner(rewards, tokenizer).run(keys[:1], good))
        runner = TrajectoryRunner(rewards, tokenizer, deadline=min(time.monotonic() - start, 4) + 1)
        batch = asyncio.run(runner.run(keys, [good, *bad]))
    assert [(one.reward, one.verdict.reason, len(one.sequences)) for one in batch] == [
        (1, "correct", 1), (None, "deadline", 0), (None, "endpoint_failed", 0)
    ]  # fmt: skip
    if engine == "local":
        with pytest.raises(BatchRefused, match="deadline"):
            run(tmp_path / "sums", tokenizer, keys[:1], bad[0], deadline=0.1)


@pytest.mark.parametrize("has_ids", [True, False])
def test_the_completions_api_is_sent_tokens(dataset, tokenizers, serve, has_ids):
    def script(request):
        text = [TOUCHING, "Done."][len(given)]
        given.append([*sampled(tokenizer, text, random.Random(0)), tokenizer.eos_token_id])
        exact = {"token_ids": given[-1], "logprobs": {"token_logprobs": [-0.5] * len(given[-1])}} if has_ids else {}
        return Raw(200, json.dumps({"choices": [{"text": text, "finish_reason": "stop", **exact}]}))

    tokenizer, server, given = tokenizers["qwen3"], serve(script), []
    (made,) = run(dataset, tokenizer, [SHELL], Launch(**server.launch, sampling={"temperature": 0.7}))
    (sequence,) = made.sequences
    assert (made.reward, sequence.rebuilt, own(sequence) == given, sequence.logprobs is None) == (
        1,
        not has_ids,
        has_ids,
        not has_ids,
    )
    assert list(map(tokenizer.decode, own(sequence))) == list(map(tokenizer.decode, given))
    assert server.requests[1]["prompt"] + own(sequence)[1] == sequence.prompt_ids + sequence.response_ids
    assert (server.seen[0][1], server.requests[0]["temperature"]) == ("/v1/completions", 0.7)


@pytest.mark.parametrize(("name", "sequences"), [("qwen2_5", 1), ("qwen3", 2)])
def test_text_from_a_chat_server_is_rebuilt_and_marked(dataset, tokenizers, serve, name, sequences):
    def script(request):
        if "return_token_ids" in request:
            return Raw(400, "unknown field: return_token_ids")
        return "Done." if len(request["messages"]) > 1 else calling(("bash", {"command": "touch done"}))

    (made,) = run(dataset, tokenizers[name], [SHELL], Launch(**serve(script).launch, api="chat"))
    said = [tokenizers[name].decode(ids) for sequence in made.sequences for ids in own(sequence)]
    assert said == [f"{call('bash', command='touch done')}<|im_end|>", "Done.<|im_end|>"]
    assert [sequence.rebuilt for sequence in made.sequences] == [True] * sequences
    assert '"name": "bash"' in tokenizers[name].decode(made.sequences[0].prompt_ids)


@pytest.mark.parametrize("drifts", [False, True])
def test_ids_from_a_chat_server_stay_one_sequence_only_while_its_prompts_keep_them(dataset, tokenizers, serve, drifts):
    def script(request):
        is_first, messages = len(request["messages"]) == 1, list(map(for_template, request["messages"]))
        body = json.loads((calling(("bash", {"command": "touch done"})) if is_first else completion("Done.")).body)
        text = call("bash", command="touch done") if is_first else "Done."
        ids = sampled(tokenizer, text, random.Random(0)) if drifts else tokenizer.encode(text)
        body["choices"][0]["token_ids"] = [*ids, tokenizer.eos_token_id]
        prompt = tokenizer.apply_chat_template(
            messages, tools=request["tools"], add_generation_prompt=True, return_dict=False
        )
        return Raw(200, json.dumps(body | {"prompt_token_ids": prompt}))

    tokenizer = tokenizers["qwen2_5"]
    (made,) = run(dataset, None, [SHELL], Launch(**serve(script).launch, api="chat"))
    assert [(len(own(sequence)), sequence.rebuilt) for sequence in made.sequences] == (
        [(1, False)] * 2 if drifts else [(2, False)]
    )


def test_a_template_without_tools_is_refused_before_any_generation(dataset, plain_tokenizer):
    with pytest.raises(CompendiumError, match="no calls that can be read"):
        run(dataset, plain_tokenizer, [SHELL], Launch(generate=Engine(plain_tokenizer)))


def test_transcripts_render_with_a_real_template(dataset, tokenizers, tmp_path):
    import datasets

    compendium.transcripts(dataset, tmp_path / "sft.jsonl")
    rows = datasets.load_dataset("json", data_files=str(tmp_path / "sft.jsonl"), cache_dir=tmp_path)["train"]
    texts = [
        tokenizers["qwen2_5"].apply_chat_template(row["messages"], tools=row["tools"], tokenize=False) for row in rows
    ]
    assert sum(call("bash", command="touch done") in text for text in texts) == 1


@pytest.mark.parametrize(
    "said",
    [
        f"I could {call('bash', command='touch done')} but no.</think>No.",
        f"<tool_call>{'[' * 3000}</tool_call>",
        call("bash", n=1).replace("1", "9" * 5000),
    ],
    ids=["in reasoning", "nested", "a long number"],
)
@pytest.mark.parametrize("name", ["qwen3", "renderers"])
def test_a_call_that_is_none_scores_0(dataset, tokenizers, name, said):
    if name == "renderers":
        said = "<think>" * ("</think>" in said) + said
    (made,) = run(dataset, tokenizers[name], [SHELL], Launch(generate=Engine(tokenizers[name], said, "Done.")))
    assert (made.verdict.status, made.reward) == ("graded", 0)


def test_a_model_that_dawdles_or_fills_its_context_is_scored(dataset, tokenizers):
    tokenizer = tokenizers["qwen3"]
    slow, wordy = (Engine(tokenizer, call("bash", command=command), "Done.") for command in ("sleep 99", "seq 999"))
    launches = [Launch(generate=slow), Launch(generate=wordy, max_prompt_tokens=1500)]
    batch = run(dataset, tokenizer, [SHELL] * 2, launches, deadline=20)
    assert [(one.reward, one.stop_reason) for one in batch] == [(0, "max_seconds"), (0, "context_length")]


def test_an_outage_does_not_use_up_the_agent_s_time(dataset, tokenizers, serve):
    texts = [
        Raw(200, json.dumps({"choices": [{"text": text, "finish_reason": "stop"}]}))
        for text in (call("bash", command="true"), TOUCHING, "Done.")
    ]
    server = serve(in_turn(texts[0], Raw(503, "", (("Retry-After", "3"),)), *texts[1:]))
    assert run(dataset, tokenizers["qwen3"], [SHELL], Launch(**server.launch, max_seconds=2.9))[0].reward == 1
