"""The agent's side: send a call, and wait for its decision."""

import threading
import uuid
from collections.abc import Callable, Mapping
from typing import NamedTuple

import anyio
import httpx

from ._encoding import Arguments, encode
from ._exchange import Exchange
from ._result import NotExecuted, Result
from ._resume import GateError, Status, place_of, status_in
from ._target import JSON, base_url, check_call_id, join
from ._token import AsyncToken, Credential, Token

_TIMEOUT = 630.0  # past the gate's own ten minutes, so that the gate is the one to report
_CONNECT_TIMEOUT = 10.0
_NEVER_CONNECTED = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
# Each waiting call holds a connection, so a cap would queue other calls behind people.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)
_PROBLEMS = {"Countersign-Errors": "problem"}  # even if the gate words its answers for another client

_Client = httpx.Client | httpx.AsyncClient


class _Call(NamedTuple):
    """The parts of a request that its exchange never changes. A resume has only headers."""

    headers: Mapping[str, str] | None
    method: str = ""
    path: str = ""
    content_type: str = ""


class _Gate:
    def __init__(self, url: str, token: AsyncToken | None, timeout: float) -> None:
        self._url = base_url(url)
        self._credential = Credential(token)
        self._timeout = timeout

    def _request(
        self, http: _Client, exchange: Exchange, credential: Mapping[str, str], hold: int, call: _Call
    ) -> httpx.Request:
        sent = httpx.Headers(call.headers)
        if "Content-Type" in sent:
            raise ValueError("give Content-Type as content_type, not among the headers")
        sent.update({**credential, **_PROBLEMS, "Prefer": f"wait={hold}"})
        timeout = httpx.Timeout(hold + self._timeout, connect=_CONNECT_TIMEOUT)
        if exchange.place and exchange.route == "resume":
            return http.build_request("POST", exchange.place.resume_url, headers=sent, timeout=timeout)
        if exchange.place and exchange.route == "status":
            return http.build_request("GET", exchange.place.url, headers=sent, timeout=timeout)
        if exchange.call_id:
            sent["Countersign-Call-Id"] = exchange.call_id
        if exchange.body:
            sent["Content-Type"] = call.content_type
        url = join(self._url, call.path)
        return http.build_request(call.method, url, content=exchange.body, headers=sent, timeout=timeout)

    def _about(self, http: _Client, method: str, resume_url: str, credential: Mapping[str, str]) -> httpx.Request:
        url = place_of(resume_url, self._url).url
        timeout = httpx.Timeout(self._timeout, connect=_CONNECT_TIMEOUT)
        return http.build_request(method, url, headers={**credential, **_PROBLEMS}, timeout=timeout)


class Gate(_Gate):
    """A gate, as one agent. Safe to share between threads.

    If `token` is a function, it is asked before each request, retries included.
    `timeout` bounds the wait for a tool's answer, in seconds. Pass `http` for
    your own TLS or proxy settings; it is then yours to close.
    """

    def __init__(
        self, url: str, token: Token | None, *, timeout: float = _TIMEOUT, http: httpx.Client | None = None
    ) -> None:
        super().__init__(url, token, timeout)
        self._http = http or httpx.Client(limits=_LIMITS)
        self._owns_http = http is None

    def call(
        self,
        path: str,
        arguments: Arguments = None,
        *,
        call_id: str | None = None,
        by_arguments: bool = False,
        method: str = "POST",
        wait: float = 300,
        accept_edit: bool = False,
        on_pending: Callable[[NotExecuted], object] | None = None,
        cancel: threading.Event | None = None,
        content_type: str = JSON,
        headers: Mapping[str, str] | None = None,
    ) -> Result:
        """Send a call, and wait up to `wait` seconds for a decision on it.

        The tool runs at most once for each `call_id`, which is random unless
        given. With `by_arguments` there is none, and the call joins an open one
        with equal arguments. An approver's edit is sent only under `accept_edit`,
        unless the gate runs it by itself. `on_pending` is called once, if a
        person has to decide. Setting `cancel` ends the wait; a request that is
        already on its way is seen to its end.
        """
        call_id, body = _call_id(call_id, by_arguments), encode(arguments)
        exchange = Exchange(self._url, call_id, body, wait=wait, accept_edit=accept_edit, on_pending=on_pending)
        return self._run(exchange, _Call(headers, method, path, content_type), cancel)

    def resume(
        self,
        resume_url: str,
        *,
        wait: float = 300,
        on_pending: Callable[[NotExecuted], object] | None = None,
        cancel: threading.Event | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Result:
        """Wait as `call` does for the call of an earlier result, and run the bytes approved for it, edited or not."""
        exchange = Exchange(self._url, "", b"", wait=wait, on_pending=on_pending, resume_url=resume_url)
        return self._run(exchange, _Call(headers), cancel)

    def status(self, resume_url: str) -> Status:
        """Say where a call stands, or raise GateError. This runs nothing."""
        return self._ask("GET", resume_url)

    def withdraw(self, resume_url: str) -> Status:
        """End a call so that it never runs, or raise GateError, as when it has been sent."""
        return self._ask("DELETE", resume_url)

    def _ask(self, method: str, resume_url: str) -> Status:
        request = self._about(self._http, method, resume_url, self._credential.header())
        try:
            return status_in(self._http.send(request, follow_redirects=False))
        except httpx.RequestError as error:
            raise _unreachable(error) from error

    def _run(self, exchange: Exchange, call: _Call, cancel: threading.Event | None) -> Result:
        stop = cancel or threading.Event()
        step: Result | float = 0.0
        while isinstance(step, float):
            if stop.wait(step):
                return exchange.cancelled()
            try:
                credential = self._credential.header()
            except Exception as error:
                return exchange.no_token(error)
            if stop.is_set():  # the token may have been slow to come
                return exchange.cancelled()
            hold = exchange.begin()
            if cancel is not None:
                hold = 0  # a held request can't be recalled from another thread, and could still run
            request = self._request(self._http, exchange, credential, hold, call)
            try:
                response = self._http.send(request, follow_redirects=False)
            except httpx.RequestError as error:
                step = _failed(exchange, error)
            else:
                step = exchange.answered(response)
        return step

    def close(self) -> None:
        if self._owns_http:
            self._http.close()

    def __enter__(self) -> "Gate":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncGate(_Gate):
    """Gate, for async code. A function for the token may be async."""

    def __init__(
        self, url: str, token: AsyncToken | None, *, timeout: float = _TIMEOUT, http: httpx.AsyncClient | None = None
    ) -> None:
        super().__init__(url, token, timeout)
        self._http = http or httpx.AsyncClient(limits=_LIMITS)
        self._owns_http = http is None

    async def call(
        self,
        path: str,
        arguments: Arguments = None,
        *,
        call_id: str | None = None,
        by_arguments: bool = False,
        method: str = "POST",
        wait: float = 300,
        accept_edit: bool = False,
        on_pending: Callable[[NotExecuted], object] | None = None,
        content_type: str = JSON,
        headers: Mapping[str, str] | None = None,
    ) -> Result:
        """As Gate.call. Cancelling the task hangs up, which does not stop a call that has started."""
        call_id, body = _call_id(call_id, by_arguments), encode(arguments)
        exchange = Exchange(self._url, call_id, body, wait=wait, accept_edit=accept_edit, on_pending=on_pending)
        return await self._run(exchange, _Call(headers, method, path, content_type))

    async def resume(
        self,
        resume_url: str,
        *,
        wait: float = 300,
        on_pending: Callable[[NotExecuted], object] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Result:
        """As Gate.resume."""
        exchange = Exchange(self._url, "", b"", wait=wait, on_pending=on_pending, resume_url=resume_url)
        return await self._run(exchange, _Call(headers))

    async def status(self, resume_url: str) -> Status:
        """As Gate.status."""
        return await self._ask("GET", resume_url)

    async def withdraw(self, resume_url: str) -> Status:
        """As Gate.withdraw."""
        return await self._ask("DELETE", resume_url)

    async def _ask(self, method: str, resume_url: str) -> Status:
        request = self._about(self._http, method, resume_url, await self._credential.aheader())
        try:
            return status_in(await self._http.send(request, follow_redirects=False))
        except httpx.RequestError as error:
            raise _unreachable(error) from error

    async def _run(self, exchange: Exchange, call: _Call) -> Result:
        step: Result | float = 0.0
        while isinstance(step, float):
            await anyio.sleep(step)
            try:
                credential = await self._credential.aheader()
            except Exception as error:
                return exchange.no_token(error)
            hold = exchange.begin()
            request = self._request(self._http, exchange, credential, hold, call)
            try:
                response = await self._http.send(request, follow_redirects=False)
            except httpx.RequestError as error:
                step = _failed(exchange, error)
            else:
                step = exchange.answered(response)
        return step

    async def aclose(self) -> None:
        if self._owns_http:
            await self._http.aclose()

    async def __aenter__(self) -> "AsyncGate":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _call_id(given: str | None, by_arguments: bool) -> str:
    if given is None:
        return "" if by_arguments else str(uuid.uuid4())
    if by_arguments:
        raise ValueError("give call_id or by_arguments, not both")
    return check_call_id(given)


def _unreachable(error: httpx.RequestError) -> GateError:
    return GateError("unreachable", f"The gate's answer never came ({str(error) or type(error).__name__}).")


def _failed(exchange: Exchange, error: httpx.RequestError) -> Result | float:
    if isinstance(error, httpx.LocalProtocolError):
        raise ValueError("the method or a header can't be sent in HTTP") from None
    return exchange.failed(str(error) or type(error).__name__, sent=not isinstance(error, _NEVER_CONNECTED))
