"""The agent's side: send a call, and wait for its decision."""

import threading
import uuid
from collections.abc import Callable, Mapping

import anyio
import httpx

from ._encoding import Arguments, encode
from ._exchange import Exchange
from ._result import NotExecuted, Result
from ._target import JSON, base_url, check_call_id, join
from ._token import AsyncToken, Credential, Token

_TIMEOUT = 630.0  # past the gate's own ten minutes, so that the gate is the one to report
_CONNECT_TIMEOUT = 10.0
_NEVER_CONNECTED = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
# Each waiting call holds a connection, so a cap would queue other calls behind people.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)


class _Gate:
    def __init__(self, url: str, token: AsyncToken | None, timeout: float) -> None:
        self._url = base_url(url)
        self._credential = Credential(token)
        self._timeout = timeout

    def _request(
        self,
        http: httpx.Client | httpx.AsyncClient,
        exchange: Exchange,
        credential: Mapping[str, str],
        hold: int,
        method: str,
        path: str,
        content_type: str,
        headers: Mapping[str, str] | None,
    ) -> httpx.Request:
        sent = httpx.Headers(headers)
        sent.update({**credential, "Countersign-Call-Id": exchange.call_id, "Prefer": f"wait={hold}"})
        sent["Countersign-Errors"] = "problem"  # even if the gate words its answers for another client
        if "Content-Type" in sent:
            raise ValueError("give Content-Type as content_type, not among the headers")
        if exchange.body:
            sent["Content-Type"] = content_type
        timeout = httpx.Timeout(hold + self._timeout, connect=_CONNECT_TIMEOUT)
        url = join(self._url, path)
        return http.build_request(method, url, content=exchange.body, headers=sent, timeout=timeout)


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
        given. An approver's edit is sent only under `accept_edit`. `on_pending`
        is called once, if a person has to decide. Setting `cancel` ends the
        wait; a request that is already on its way is seen to its end.
        """
        exchange = _exchange(call_id, arguments, wait, accept_edit, on_pending)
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
            request = self._request(self._http, exchange, credential, hold, method, path, content_type, headers)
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
        method: str = "POST",
        wait: float = 300,
        accept_edit: bool = False,
        on_pending: Callable[[NotExecuted], object] | None = None,
        content_type: str = JSON,
        headers: Mapping[str, str] | None = None,
    ) -> Result:
        """As Gate.call. Cancelling the task hangs up, which does not stop a call that has started."""
        exchange = _exchange(call_id, arguments, wait, accept_edit, on_pending)
        step: Result | float = 0.0
        while isinstance(step, float):
            await anyio.sleep(step)
            try:
                credential = await self._credential.aheader()
            except Exception as error:
                return exchange.no_token(error)
            hold = exchange.begin()
            request = self._request(self._http, exchange, credential, hold, method, path, content_type, headers)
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


def _exchange(
    call_id: str | None,
    arguments: Arguments,
    wait: float,
    accept_edit: bool,
    on_pending: Callable[[NotExecuted], object] | None,
) -> Exchange:
    call_id = str(uuid.uuid4()) if call_id is None else check_call_id(call_id)
    return Exchange(call_id, encode(arguments), wait=wait, accept_edit=accept_edit, on_pending=on_pending)


def _failed(exchange: Exchange, error: httpx.RequestError) -> Result | float:
    if isinstance(error, httpx.LocalProtocolError):
        raise ValueError("the method or a header can't be sent in HTTP") from None
    return exchange.failed(str(error) or type(error).__name__, sent=not isinstance(error, _NEVER_CONNECTED))
