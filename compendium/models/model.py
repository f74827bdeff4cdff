"""A model at an endpoint, in any of four APIs."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from yarl import URL

from compendium.grading.marks import closes_reasoning
from compendium.models import anthropic, chat, completions, responses
from compendium.models.endpoint import Endpoint, EndpointError, OnWait, endpoint_url
from compendium.models.messages import Completion
from compendium.models.thinking import CLOSE, Thinking
from compendium.spec.lowering import Message

T = TypeVar("T")

APIS: dict[str, Any] = {"chat": chat, "responses": responses, "anthropic": anthropic, "completions": completions}
_NEW_LIMIT, _NO_REASONING = "max_completion_tokens", "reasoning"
_ABOUT_THE_LIMIT = re.compile(
    r"(?i)max_(?:completion_|output_|new_)?tokens|output tokens|(?:in|for) the (?:completion|output)"
)


class Learnt(NamedTuple):
    """What a model's replies have shown so far, for another process that is to read its replies alike."""

    quirks: frozenset[str]
    thinking: Thinking
    endpoint: dict[str, Any]


@dataclass(frozen=True)
class Model:
    endpoint: Endpoint
    name: str
    sampling: Mapping[str, Any]
    api: str = "chat"
    quirks: set[str] = field(default_factory=set)
    """Learnt from refusals: such as that a server takes only `max_completion_tokens`, or no earlier reasoning."""
    thinking: Thinking = field(default_factory=Thinking)
    prompt_format: str = completions.FORMAT

    def learnt(self) -> Learnt:
        return Learnt(frozenset(self.quirks), self.thinking, self.endpoint.learnt())

    def learn(self, learnt: Learnt) -> None:
        self.quirks.update(learnt.quirks)
        self.thinking.learn(learnt.thinking)
        self.endpoint.learn(learnt.endpoint)

    def request(self, messages: list[Message], tools: list[Any], options: Mapping[str, Any]) -> dict[str, Any]:
        if self.api == "completions":
            return completions.request(self.name, messages, {**options, **self.sampling}, self.prompt_format)
        body: dict[str, Any] = APIS[self.api].request(self.name, messages, tools, {**options, **self.sampling})
        takes_new_limit = _NEW_LIMIT in self.quirks or (self.api == "chat" and "reasoning_effort" in self.sampling)
        if takes_new_limit and "max_tokens" in body:
            body[_NEW_LIMIT] = body.pop("max_tokens")
        if _NO_REASONING in self.quirks:
            body["messages"] = [{k: v for k, v in m.items() if k not in chat.REASONING} for m in body["messages"]]
        return body

    async def complete(
        self,
        messages: list[Message],
        tools: list[Any],
        options: Mapping[str, Any] | None = None,
        on_wait: OnWait | None = None,
    ) -> Completion:
        """Ask for the next message.

        `options` are the agent's own, in the chat API's words. The launch's sampling outranks them.
        """
        parse = APIS[self.api].parse
        if self.api == "completions":
            parse = partial(parse, options=self.sampling, form=self.prompt_format)
        completion: Completion = await self.ask(messages, tools, options or {}, parse, on_wait)
        message, finish = completion[:2]
        # Weighing a reply costs time, which a model that has shown no sign of think tags is spared.
        if CLOSE not in self.quirks and closes_reasoning(message["content"]):
            self.quirks.add(CLOSE)
        if CLOSE not in self.quirks:
            return completion
        return completion._replace(message=self.thinking.restore_seen(message, finish))

    def ask(
        self,
        messages: list[Message],
        tools: list[Any],
        options: Mapping[str, Any],
        parse: Callable[[Any], T],
        on_wait: OnWait | None,
        extras: Sequence[str] = (),
    ) -> Awaitable[T]:
        """Post a request, and mend it as refusals suggest. `extras` are fields to set true if the server has them."""
        limits = []
        if self.api == "anthropic" and "max_tokens" not in options and "max_tokens" not in self.sampling:
            limits = [limit for limit in anthropic.TOKEN_LIMITS if f"not {limit}" not in self.quirks]

        def request() -> dict[str, Any]:
            added: dict[str, Any] = {name: True for name in extras if name not in self.quirks}
            if limits:
                added["max_tokens"] = limits[0]
            return self.request(messages, tools, {**added, **options})

        def mend(error: EndpointError) -> dict[str, Any]:
            if self.api == "chat" and error.refused == "request":
                self.quirks.update(name for name in (_NEW_LIMIT, _NO_REASONING, *extras) if name in str(error))
            if len(limits) > 1 and _ABOUT_THE_LIMIT.search(str(error)):
                refused = limits.pop(0)
                if error.refused == "request":  # A shorter prompt may leave room for what this one did not.
                    self.quirks.add(f"not {refused}")
            return request()

        return self.endpoint.post(request(), parse, on_wait, mend)


def _url_of(base_url: str, api: str) -> URL:
    url = endpoint_url(base_url, APIS[api].ROUTE)
    if api == "anthropic" and not url.path.endswith("/v1/messages"):  # Its SDK's base URL leaves the version out.
        return url.with_path(url.path.removesuffix("/messages") + "/v1/messages").with_query(url.query)
    return url


def model_at(
    name: str,
    base_url: str | Sequence[str],
    key: str,
    key_variable: str,
    *,
    timeout: float,
    retries: int,
    api: str = "chat",
) -> Model:
    """Return a model with no sampling."""
    urls = [_url_of(one, api) for one in ([base_url] if isinstance(base_url, str) else base_url)]
    endpoint = Endpoint(urls, key or None, key_variable, APIS[api].headers(key), timeout=timeout, retries=retries)
    return Model(endpoint, name, {}, api, {_NEW_LIMIT} if api == "chat" and urls[0].host == "api.openai.com" else set())
