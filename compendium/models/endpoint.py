"""Posts JSON to a model's endpoint, and sorts its failures: those to retry, to record, and to stop the run for."""

import asyncio
import json
import random
import re
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, Self, TypeVar

import aiohttp
import orjson
from yarl import URL

from compendium.errors import CompendiumError, clip
from compendium.models.pacing import Replica, Throttle, least_busy
from compendium.store.location import without_secrets

T = TypeVar("T")
OnWait = Callable[[Literal["queued", "let_in", "failed"]], None]
"""Is told that a request has to wait through no doing of the agent: in a queue until it is let in, or for a retry."""

MAX_RESPONSE_BYTES = 64 << 20
_FIRST_WAIT, _LONGEST_WAIT, _LONGEST_RETRY_AFTER = 0.2, 30.0, 600.0
_BAD_KEY = re.compile(r"api[ _-]?key", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"(?i)context[_ ](?:length|window|size|limit)|(?:prompt|input|request)(?: is)? too l(?:ong|arge)|too many tokens"
    r"|max(?:imum)?[_ ]model[_ ]len|exceeds the maximum (?:number of tokens|length)|`inputs` tokens"
)
_SURELY_TOO_LONG = re.compile(r"(?i)maximum context length|exceeds? .{0,30}context (?:size|length|window)")
_FILTERED = re.compile(r"(?i)content[_ ](?:filter|policy|management)|invalid_prompt|usage polic")
_NO_SUCH_MODEL = re.compile(
    r"model_not_found|(?:unknown|invalid|no such|not a valid) model|model.{0,120}(?:not found|not exist)", re.IGNORECASE
)


class EndpointError(Exception):
    """One request failed for good. Other attempts go on."""

    def __init__(self, detail: str, refused: str | None) -> None:
        super().__init__(detail)
        self.refused = refused
        """What the server would not take: the request's `length`, its `content`, or else the `request`."""


class BadResponse(ValueError):
    """Raised by a parser for a body that is not the reply asked for. The request is tried again."""


class _Failure(Exception):
    def __init__(self, detail: str, wait: float | None = 0, refused: str | None = None) -> None:
        super().__init__(detail)
        self.refused = refused
        self.wait = wait
        """The least time before another try; None if trying again is no use."""


class _Absent(_Failure):
    """No model is at that replica's address."""


def retry_after(header: str | None) -> float:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    try:
        text = (header or "0").strip()
        return float(text) if re.fullmatch(r"[\d.]+", text) else parsedate_to_datetime(text).timestamp() - time.time()
    except ValueError:
        return 0


def endpoint_url(base_url: str, route: str) -> URL:
    if re.search(r"[, ]https?://", base_url.strip()):
        raise CompendiumError("A base URL holds several. Give --base-url once for each replica.")
    try:
        url = URL(base_url.strip())
        if url.scheme in ("http", "https") and url.host:
            return url.with_path(url.path.rstrip("/").removesuffix(route) + route).with_query(url.query)
    except ValueError:
        pass
    raise CompendiumError(f"{without_secrets(base_url)!r} is not a base URL. Give one like http://127.0.0.1:8000/v1.")


def _proxy_for(url: URL) -> str | None:
    """Asked once: aiohttp's own lookup costs a thread hop on every request."""
    direct = url.host in ("127.0.0.1", "localhost", "::1") or urllib.request.proxy_bypass(url.host or "")
    return None if direct else urllib.request.getproxies().get(url.scheme)


class Endpoint:
    def __init__(
        self,
        urls: Sequence[URL],
        key: str | None,
        key_name: str,
        headers: Mapping[str, str],
        *,
        timeout: float,
        retries: int,
    ) -> None:
        """`urls` are replicas of one server."""
        url = urls[0]
        if key and not re.fullmatch(r"[!-~]+", key):
            raise CompendiumError(f"${key_name} holds a space or a character that no key has. Set it again.")
        self.url, self.key, self.key_name, self.timeout, self.retries = url, key, key_name, timeout, retries
        self._headers = {name: value for name, value in headers.items() if not (url.user and name == "Authorization")}
        self.label = ", ".join(without_secrets(str(one)) for one in urls)
        self.reached = self.worked = False
        self.replicas, self.throttle = [Replica(one, _proxy_for(one)) for one in urls], Throttle()

    def failing(self) -> dict[str, str]:
        """The replicas that are being passed over, with the reasons."""
        down = [one for one in self.replicas if one.failures and len(self.replicas) > 1]
        return {without_secrets(str(one.url)): one.problem for one in down}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_session"}

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Content-Type": "application/json", **self._headers},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=self.timeout, sock_connect=30),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def post(self, request: dict[str, Any], parse: Callable[[Any], T], on_wait: OnWait | None) -> T:
        """The parsed reply. Raises `EndpointError`, or `CompendiumError` to stop the run."""
        body, tried, this_round = orjson.dumps(request), list[Replica](), list[_Failure]()
        while True:
            if not self.throttle.enter_at_once():
                await self._queue(on_wait)
            tried.append(replica := least_busy(self.replicas, tried))
            # A retry is a round of all the replicas, so that a dead one uses none up.
            retries, is_last_of_round = (len(tried) - 1) // len(self.replicas), not len(tried) % len(self.replicas)
            is_last_hope = is_last_of_round and all(isinstance(one, _Absent) for one in this_round)
            try:
                return await self._once(replica, body, parse, is_last_hope)
            except _Failure as failure:
                this_round.append(failure)
                replica.problem = self._quoted(failure)
                wait = max((one.wait or 0 for one in this_round[:-1]), default=0)
                is_over = is_last_of_round and (retries >= self.retries or (failure.wait or 0) > _LONGEST_RETRY_AFTER)
                if failure.wait is None or is_over:
                    where = f" (at {without_secrets(str(replica.url))})" * (len(self.replicas) > 1)
                    raise EndpointError(replica.problem + where, failure.refused) from None
                replica.failed()
                if on_wait:
                    on_wait("failed")
                if is_last_of_round:
                    this_round.clear()
                    backoff = min(_FIRST_WAIT * 2 ** min(retries, 20), _LONGEST_WAIT)
                    wait = max(min(wait, _LONGEST_RETRY_AFTER), failure.wait, backoff / 2)
                    # Jitter, so that attempts which failed together do not come back together.
                    await asyncio.sleep(wait + random.random() * backoff / 2)

    async def _queue(self, on_wait: OnWait | None) -> None:
        if on_wait:
            on_wait("queued")
        await self.throttle.enter()
        if on_wait:
            on_wait("let_in")

    async def _once(self, replica: Replica, body: bytes, parse: Callable[[Any], T], is_last: bool) -> T:
        status = None
        replica.in_flight, replica.requests = replica.in_flight + 1, replica.requests + 1
        try:
            async with self._session.post(
                replica.url, data=body, allow_redirects=False, proxy=replica.proxy
            ) as response:
                self.reached, status = True, response.status
                data = await _read(response)
        except (aiohttp.ClientError, TimeoutError, OSError) as error:
            unreachable = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientResponseError)
            if is_last and not self.reached and isinstance(error, unreachable):
                raise CompendiumError(
                    f"Cannot reach {self.label}: {self._quoted(error)}. Check the base URL, and that the server is up."
                ) from None
            raise (_Absent if isinstance(error, unreachable) else _Failure)(
                f"no reply in {self.timeout:g} s" if isinstance(error, TimeoutError) else repr(error)
            ) from None
        finally:
            replica.in_flight -= 1
            self.throttle.leave(status)
        if status in (404, 405) and not is_last:  # Something else has that replica's address, or it has no model yet.
            raise _Absent(f"HTTP {status}")
        if response.status != 200:
            raise self._refusal(response, data.decode(errors="replace"))
        try:
            reply = parse(_decoded(data))
        except BadResponse as error:
            if not self.worked and response.content_type == "text/html":
                raise CompendiumError(f"{self.label} is a web page, not a model. Check the base URL.") from None
            raise _Failure(f"{error}: {self._quoted(data[:2000].decode(errors='replace'))}") from None
        self.worked, replica.failures, replica.rests_until = True, 0, 0
        return reply

    def _refusal(self, response: aiohttp.ClientResponse, text: str) -> Exception:
        status = response.status
        said = f"HTTP {status}: {self._quoted(_message_in(text))}"
        if status == 401 or (not self.worked and (status == 403 or (status == 400 and _BAD_KEY.search(text)))):
            state = "holds a key that is valid there" if self.key else "is set"
            return CompendiumError(f"{self.label} refused the key ({said}). Check that ${self.key_name} {state}.")
        if status == 402 or (status == 429 and "insufficient_quota" in text):
            return CompendiumError(f"The account at {self.label} is out of credit ({said}). Add some, and run again.")
        if not self.worked and status in (400, 404, 422) and _NO_SUCH_MODEL.search(text):
            return CompendiumError(f"{self.label} does not serve that model ({said}). Check the model's name.")
        if not self.worked and (status in (404, 405, 407, 501) or 300 <= status < 400):
            return CompendiumError(f"{self.label} answered {said}. Check the base URL (most end in /v1) and the model.")
        # Some servers give this as a fault of their own. A limit on tokens per minute passes.
        if status == 413 or (status != 429 and (_SURELY_TOO_LONG if status >= 500 else _TOO_LONG).search(text)):
            return _Failure(said, None, "length")
        passing = status >= 500 or status in (408, 409, 425, 429)
        refused = None if status not in (400, 422) else "content" if _FILTERED.search(text) else "request"
        return _Failure(said, retry_after(response.headers.get("Retry-After")) if passing else None, refused)

    def _quoted(self, said: object) -> str:
        """Servers and libraries echo keys in their errors."""
        text = str(said)
        in_queries = (value for one in self.replicas for value in one.url.query.values() if len(value) > 11)
        for secret in (self.key, *(one.url.password for one in self.replicas), *in_queries):
            text = text.replace(secret, "[secret]") if secret and len(secret) > 3 else text
        return clip(text, 300)


async def _read(response: aiohttp.ClientResponse) -> bytes:
    data = bytearray()
    while chunk := await response.content.readany():
        data += chunk
        if len(data) > MAX_RESPONSE_BYTES:
            raise _Failure(f"the response is over {MAX_RESPONSE_BYTES >> 20} MB", None)
    return bytes(data)


def _decoded(data: bytes) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(data)
    # A model can emit half of a character. That is its reply, and no fault of the endpoint.
    try:
        return json.loads(
            json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False).encode(errors="replace")
        )
    except (ValueError, RecursionError):
        raise BadResponse("the response is not JSON") from None


def _message_in(text: str) -> str:
    try:
        error = orjson.loads(text)["error"]
        return str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, LookupError, TypeError):
        return text
