"""The token that signs a client in, which may change from one request to the next."""

import inspect
import re
from collections.abc import Awaitable, Callable
from typing import TypeAlias

Token: TypeAlias = str | Callable[[], str]
"""A token, or a function that is asked for it before each request."""

AsyncToken: TypeAlias = str | Callable[[], str | Awaitable[str]]
"""A Token whose function may be async."""


class Credential:
    """Gives each request its Authorization header. With no token there is none."""

    def __init__(self, token: AsyncToken | None) -> None:
        self._ask = token if callable(token) else None
        self._fixed = {} if token is None or callable(token) else _bearer(token)

    def header(self) -> dict[str, str]:
        if self._ask is None:
            return self._fixed
        token = self._ask()
        if inspect.iscoroutine(token):
            token.close()
            raise TypeError("an async function for the token needs AsyncGate or AsyncDelegate")
        return _bearer(token)

    async def aheader(self) -> dict[str, str]:
        if self._ask is None:
            return self._fixed
        token = self._ask()
        return _bearer(await token if inspect.isawaitable(token) else token)


def _bearer(token: object) -> dict[str, str]:
    # Checked here because httpx would quote a bad token in its error.
    if not isinstance(token, str) or not re.fullmatch("[!-~]+", token.strip()):
        raise ValueError("the token is empty, or holds something other than visible ASCII characters")
    return {"Authorization": "Bearer " + token.strip()}
