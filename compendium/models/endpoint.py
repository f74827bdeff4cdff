"""Posts JSON to a model's endpoint until it has a reply, through retries, idle cuts and outages.

A reply is asked for whole, which costs the least. Once silence has cost a request its reply, replies are streamed.
"""

import asyncio
import random
import re
import socket
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, Literal, TypeVar

import aiohttp
import orjson
from yarl import URL

from compendium.errors import CompendiumError, clip
from compendium.models.failures import (
    Absent,
    BadResponse,
    EndpointDown,
    EndpointError,
    ErrorReply,
    Failure,
    Silence,
    raise_error_in,
)
from compendium.models.health import LONGEST_RETRY_AFTER, Health, trivial
from compendium.models.pacing import Replica, Throttle, least_busy
from compendium.models.streams import Stream, decoded
from compendium.store.location import without_secrets

__all__ = ["MAX_RESPONSE_BYTES", "TIMEOUT", "BadResponse", "Endpoint", "EndpointError", "OnWait", "endpoint_url"]

T = TypeVar("T")
Request = dict[str, Any]
OnWait = Callable[[Literal["queued", "let_in", "failed", "writing", "unheard"]], None]
"""Is told that a request has to wait through no doing of the agent: in a queue until it is let in, or for a retry.

As a request is cancelled, it is told if the model was still `writing`, or if that is `unheard` for want of a stream.
"""
Mend = Callable[[EndpointError], Request | None]
"""Is given a refusal, and returns another request to send in its place if it knows one."""

TIMEOUT = 600
"""The default seconds of silence."""
_LONG_SILENCE = 3600
"""Takes the default's place once that has run out, as a server may ignore `stream` or hide its reasoning."""
MAX_RESPONSE_BYTES = 64 << 20
_READ_AHEAD_BYTES = 64 << 10
_MAX_STREAM_BYTES = 1 << 30
_LONGEST_REPLY = 6 * 3600
_FIRST_WAIT, _LONGEST_WAIT = 0.2, 30.0
_SHORTEST_IDLE_CUT = 0.25
_COSTLY_SECONDS, _MOST_COSTLY_TRIES = 30, 3
_ROUNDS_BEFORE_A_PROBE, _MOST_OUTAGES = 4, 10
_QUICK_SECONDS, _PROBE_SECONDS = 10, 120
_LEARNT = ("reached", "_form", "_best_form", "_has_streamed", "_timeouts", "_longest_whole", "_quickest")


class _Form(IntEnum):
    """How a reply is asked for. A server that refuses one form is asked in the one below."""

    WHOLE = 0
    STREAM = 1
    STREAM_WITH_USAGE = 2


_FIELDS: dict[_Form, Request] = {
    _Form.STREAM: {"stream": True},
    _Form.STREAM_WITH_USAGE: {"stream": True, "stream_options": {"include_usage": True}},
}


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
    """Return the proxy for a URL. It is looked up once, as aiohttp's own lookup costs a thread hop on every request."""
    direct = url.host in ("127.0.0.1", "localhost", "::1") or urllib.request.proxy_bypass(url.host or "")
    return None if direct else urllib.request.getproxies().get(url.scheme)


def _kept_alive(timeout: float, address: Any) -> socket.socket:
    """Return a socket that a NAT does not forget during a long silence, and that finds out if its peer has died."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # Each system has its own of these.
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), 30)
    if option := getattr(socket, "TCP_USER_TIMEOUT", None):  # A server may also stall before it has read the request.
        made.setsockopt(socket.IPPROTO_TCP, option, int(1000 * min(max(timeout, 5), 300)))
    return made


def _ignore(_: object) -> None:
    pass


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
        """Prepare an endpoint. `urls` are replicas of one server. `timeout` is the longest silence, in seconds."""
        url = urls[0]
        if key and not re.fullmatch(r"[!-~]+", key):
            raise CompendiumError(f"${key_name} holds a space or a character that no key has. Set it again.")
        self.url = url
        self.key = key
        self.key_name = key_name
        self.timeout = timeout
        self.retries = retries
        self._headers = {name: value for name, value in headers.items() if not (url.user and name == "Authorization")}
        self.label = ", ".join(without_secrets(str(one)) for one in urls)
        self.reached = False
        self.replicas = [Replica(one, _proxy_for(one)) for one in urls]
        self.throttle = Throttle()
        self.health = Health(self.label, retries)
        self._form = _Form.WHOLE
        # The other two APIs always give their usage, and refuse the field that asks for it.
        self._best_form = _Form.STREAM_WITH_USAGE if url.name == "completions" else _Form.STREAM
        self._has_streamed = False
        self._allow_silence(timeout)
        self._longest_whole = 0.0
        """The most seconds that a reply which came whole has taken. No proxy cuts a shorter silence."""
        self._quickest: tuple[float, bytes | None] = _QUICK_SECONDS, None
        """The request that was answered soonest, which serves as a probe."""

    def _allow_silence(self, seconds: float) -> None:
        self._timeouts = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=seconds)

    def learnt(self) -> dict[str, Any]:
        """Return what its replies have shown of the server."""
        return {"worked": self.health.worked} | {name: getattr(self, name) for name in _LEARNT}

    def learn(self, learnt: Mapping[str, Any]) -> None:
        self.health.worked = learnt["worked"]
        for name in _LEARNT:
            setattr(self, name, learnt[name])

    def failing(self) -> dict[str, str]:
        """Return the replicas that are being passed over, with the reasons."""
        down = [one for one in self.replicas if one.failures and len(self.replicas) > 1]
        return {without_secrets(str(one.url)): one.problem for one in down}

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """It is opened by the first request, on the loop that all later ones must use."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=partial(_kept_alive, self.timeout)),
            headers={"Content-Type": "application/json", **self._headers},
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=_READ_AHEAD_BYTES,
        )

    async def close(self) -> None:
        await self.health.close()
        if session := vars(self).pop("_session", None):
            await session.close()

    async def models(self) -> list[dict[str, Any]]:
        """Return what the server lists under /models, or nothing if it will not say."""
        replica = self.replicas[0]
        url = (replica.url.parent / "models").with_query(replica.url.query)
        with suppress(aiohttp.ClientError, OSError, ValueError, LookupError, TypeError):
            async with asyncio.timeout(30), self._session.get(url, allow_redirects=False, proxy=replica.proxy) as got:
                return [one for one in decoded(await got.read())["data"] if isinstance(one, dict)]
        return []

    async def post(
        self, request: Request, parse: Callable[[Any], T], on_wait: OnWait | None, mend: Mend | None = None
    ) -> T:
        """Return the parsed reply. Raises `EndpointError`, or `CompendiumError` to stop the run."""
        while True:
            try:
                return await self._with_retries(request, parse, on_wait or _ignore)
            except Failure as caught:
                failure = caught
            error = EndpointError(str(failure), failure.refused)
            mended = mend(error) if mend and failure.refused else None
            if mended is None or mended == request:
                break
            request = mended
        (on_wait or _ignore)("queued")
        await self.health.failed_for_good(failure, partial(self._probe, request, parse))
        (on_wait or _ignore)("let_in")
        raise error

    async def _with_retries(self, request: Request, parse: Callable[[Any], T], on_wait: OnWait) -> T:
        """Raise the last `Failure` once the retries are used up while the endpoint itself is up."""
        health = self.health
        rounds = costly = outages = 0
        earlier_start, is_last_chance = None, False
        while True:
            if health.is_down:
                on_wait("queued")
                await health.wait_until_up(partial(self._probe, request, parse))
                on_wait("let_in")
            start = time.monotonic()
            try:
                return await self._round(request, parse, on_wait)
            except Failure as caught:
                failure = caught
            if failure.wait is None or failure.wait > LONGEST_RETRY_AFTER:
                raise failure
            rounds += 1
            costly += failure.seconds >= _COSTLY_SECONDS
            is_spent = rounds > self.retries or costly >= _MOST_COSTLY_TRIES
            others_work = health.up_at >= (earlier_start or start)
            earlier_start = start
            is_in_doubt = failure.may_be_outage and not (others_work or is_last_chance) and health.patience > 0
            if is_spent and not is_in_doubt:
                raise failure
            on_wait("failed")
            if is_in_doubt and (is_spent or rounds == _ROUNDS_BEFORE_A_PROBE):
                if await health.wait_until_up(partial(self._probe, request, parse)) and outages < _MOST_OUTAGES:
                    outages += 1
                    rounds = costly = 0
                elif is_spent and health.up_at < start:  # The outage has outlasted the patience.
                    raise failure
                else:  # An outage may have ended just before the probe.
                    is_last_chance = is_spent
            backoff = min(_FIRST_WAIT * 2 ** min(rounds - 1, 20), _LONGEST_WAIT)
            # Jitter, so that attempts which failed together do not come back together.
            await asyncio.sleep(max(failure.wait, backoff / 2) + random.random() * backoff / 2)

    async def _round(self, request: Request, parse: Callable[[Any], T], on_wait: OnWait) -> T:
        """Try each replica once, so that a dead one uses up no retry. Raise the last `Failure`."""
        tried: list[Replica] = []
        failures: list[Failure] = []
        while True:
            if not self.throttle.enter_at_once():
                await self._queue(on_wait)
            tried.append(replica := least_busy(self.replicas, tried))
            is_last = len(tried) == len(self.replicas)
            is_last_hope = is_last and all(isinstance(one, Absent) for one in failures)
            try:
                return await self._in_any_form(replica, request, parse, on_wait, is_last_hope)
            except Failure as failure:
                replica.problem = self._quoted(failure)
                where = f" (at {without_secrets(str(replica.url))})" if len(self.replicas) > 1 else ""
                failure.args = (replica.problem + where,)
                if failure.wait is None:
                    raise
                replica.failed()
                if is_last:
                    asked = max((one.wait or 0 for one in failures), default=0)
                    failure.wait = max(failure.wait, min(asked, LONGEST_RETRY_AFTER))
                    raise
                failures.append(failure)
                on_wait("failed")

    async def _queue(self, on_wait: OnWait) -> None:
        on_wait("queued")
        await self.throttle.enter()
        on_wait("let_in")

    async def _in_any_form(
        self, replica: Replica, request: Request, parse: Callable[[Any], T], on_wait: OnWait, is_last: bool
    ) -> T:
        """Ask again as a stream after an idle cut, and with less after a stream is refused. Neither is a retry."""
        form, was_refused = self._form, False
        while True:
            try:
                reply = await self._once(replica, request, form, parse, on_wait, is_last)
            except Failure as failure:
                is_cut = isinstance(failure, Silence) or (
                    failure.may_be_idle_cut and failure.seconds >= _SHORTEST_IDLE_CUT
                )
                if form is _Form.WHOLE and is_cut and self._best_form and not was_refused:
                    form = self._best_form
                    if failure.seconds > self._longest_whole:
                        self._form = form
                elif form and (failure.refused == "request" or failure.status == 501) and not self._has_streamed:
                    form = _Form(form - 1)
                    was_refused = True
                    if re.search(r"(?i)\bstream", str(failure)):
                        self._settle_for(form)
                else:
                    raise
                await self._queue(on_wait)
            else:
                if was_refused:
                    self._settle_for(form)
                return reply

    def _settle_for(self, form: _Form) -> None:
        self._best_form = min(self._best_form, form)
        self._form = min(self._form, form)

    async def _probe(self, like: Request, parse: Callable[[Any], Any]) -> Failure | None:
        """Send a request that has worked before, or else a trivial one with the settings of `like`."""
        known = self._quickest[1]
        try:
            async with asyncio.timeout(_PROBE_SECONDS + self.throttle.gap * self.throttle.in_flight):
                await self._round(orjson.loads(known) if known else trivial(like), parse, _ignore)
        except Failure as failure:
            return failure
        except TimeoutError:
            return Silence(f"no reply in {_PROBE_SECONDS} s", None)
        return None

    async def _once(
        self, replica: Replica, request: Request, form: _Form, parse: Callable[[Any], T], on_wait: OnWait, is_last: bool
    ) -> T:
        """Send one request, which has a place in the throttle, and give that place up."""
        status = None
        start = time.monotonic()
        timeouts = self._timeouts
        stream = Stream(replica.url.name) if form else None
        replica.in_flight += 1
        replica.requests += 1
        try:
            body = orjson.dumps(request | _FIELDS[form] if form else request)
            try:
                async with self._session.post(
                    replica.url, data=body, allow_redirects=False, proxy=replica.proxy, timeout=timeouts
                ) as response:
                    self.reached = True
                    reply = await self._reply(response, stream, parse)
                    status = 200
            except ErrorReply as error:
                status = error.status
                error.retry_after = response.headers.get("Retry-After")
                raise self._refusal(error, form, is_last) from None
            except aiohttp.SocketTimeoutError:
                if self.timeout == TIMEOUT:
                    self._allow_silence(_LONG_SILENCE)
                raise Silence(f"no reply in {timeouts.sock_read:g} s", None) from None
            except (aiohttp.ClientError, TimeoutError, OSError) as error:
                raise self._lost(error, is_last) from None
        except Failure as failure:
            failure.seconds = time.monotonic() - start
            raise
        except asyncio.CancelledError:
            self._report_progress(stream, start, on_wait)
            raise
        finally:
            replica.in_flight -= 1
            self.throttle.leave(status)
        seconds = time.monotonic() - start
        self.health.succeeded(start)
        replica.failures, replica.rests_until = 0, 0
        if form:
            self._has_streamed = True
        elif seconds > self._longest_whole:
            self._longest_whole = seconds
        if seconds < self._quickest[0]:
            self._quickest = seconds, orjson.dumps(request)
        return reply

    def _report_progress(self, stream: Stream | None, start: float, on_wait: OnWait) -> None:
        """Say what a cancelled request had come to, so that a slow model can be told from a stalled server."""
        now = time.monotonic()
        if stream:
            # A stream opens with an event or two before the model has written anything.
            if stream.events > 2 and now - stream.last_event_at < (now - start) / 2:
                on_wait("writing")
        elif self._best_form and on_wait is not _ignore and now - start >= _SHORTEST_IDLE_CUT:
            self._form = self._best_form
            on_wait("unheard")

    async def _reply(self, response: aiohttp.ClientResponse, stream: Stream | None, parse: Callable[[Any], T]) -> T:
        data = bytearray()
        deadline = time.monotonic() + max(_LONGEST_REPLY, self.timeout)
        try:
            while not response.content.at_eof() and (chunk := await response.content.readany()):
                data += chunk
                _check_deadline(deadline)
                if len(data) > MAX_RESPONSE_BYTES:
                    raise Failure(f"the response is over {MAX_RESPONSE_BYTES >> 20} MB", 200, None)
                # A server may ignore `stream`, whatever type of content it names.
                if stream and response.status == 200 and bytes(data.lstrip()[:1]) not in (b"", b"{", b"<"):
                    body = await _read_stream(response, stream, bytes(data), deadline)
                    data.clear()
                    break
            else:
                if response.status != 200:
                    raise ErrorReply(response.status, data.decode(errors="replace"))
                if not data or data.isspace():
                    raise Failure("the connection was closed before the reply", None)
                body = decoded(data)
            raise_error_in(body)
            return parse(body)
        except BadResponse as error:
            if not self.health.worked and response.content_type == "text/html":
                raise CompendiumError(f"{self.label} is a web page, not a model. Check the base URL.") from None
            quoted = "" if stream and stream.events else self._quoted(data[:2000].decode(errors="replace"))
            raise Failure(f"{error}: {quoted}" if quoted else str(error), 200) from None

    def _lost(self, error: Exception, is_last: bool) -> Exception:
        unreachable = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientResponseError)
        if isinstance(error, unreachable):
            if is_last and not self.reached:
                return EndpointDown(
                    f"Cannot reach {self.label}: {self._quoted(error)}. Check the base URL, and that the server is up."
                )
            return Absent(str(error) if isinstance(error, OSError) else repr(error), None)
        return Failure(repr(error), None)

    def _refusal(self, error: ErrorReply, form: _Form, is_last: bool) -> Exception:
        status = error.status
        if status in (404, 405) and not is_last:  # Something else has that replica's address, or it has no model yet.
            return Absent(f"HTTP {status}", status)
        said = f"HTTP {status}: {self._quoted(error.message)}".removesuffix(": ")
        match error.fatal_cause(self.health.worked):
            case "key":
                state = "holds a key that is valid there" if self.key else "is set"
                return CompendiumError(f"{self.label} refused the key ({said}). Check that ${self.key_name} {state}.")
            case "credit":
                return CompendiumError(
                    f"The account at {self.label} is out of credit ({said}). Add some, and run again."
                )
            case "model":
                return CompendiumError(f"{self.label} does not serve that model ({said}). Check the model's name.")
            case "url" if not (form and status == 501):
                return CompendiumError(
                    f"{self.label} answered {said}. Check the base URL (most end in /v1) and the model."
                )
        return error.failure(said)

    def _quoted(self, said: object) -> str:
        """Return a server's words without secrets. Servers and libraries echo keys in their errors."""
        text = str(said)
        in_queries = (value for one in self.replicas for value in one.url.query.values() if len(value) > 11)
        for secret in (self.key, *(one.url.password for one in self.replicas), *in_queries):
            text = text.replace(secret, "[secret]") if secret and len(secret) > 3 else text
        return clip(text, 300)


def _check_deadline(deadline: float) -> None:
    """End a response that only ever says that it is alive. A timer for each request would cost more."""
    if time.monotonic() > deadline:
        raise Failure("the response went on for hours", 200, None)


async def _read_stream(response: aiohttp.ClientResponse, stream: Stream, chunk: bytes, deadline: float) -> Any:
    size = 0
    while chunk:
        _check_deadline(deadline)
        size += len(chunk)
        if size > _MAX_STREAM_BYTES:
            raise Failure(f"the stream is over {_MAX_STREAM_BYTES >> 20:,} MB", 200, None)
        stream.feed(chunk)
        chunk = b"" if stream.has_ended else await response.content.readany()
    return stream.whole()
