"""The gate's two digests, for an app that checks them itself."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple


class Field(NamedTuple):
    """A bound header or MCP member."""

    namespace: str
    name: str
    value: str | bytes


def digest(body: bytes) -> str:
    """Return the SHA-256 of exactly these bytes, in lowercase hex."""
    return hashlib.sha256(body).hexdigest()


def binding(
    *,
    agent: str,
    gate: str,
    method: str,
    host: str,
    path: str,
    query: str = "",
    sha256: str,
    fields: Iterable[Field] = (),
) -> str:
    """Return the binding of a request whose parts are already as the gate binds them."""
    parts = [_utf8(p) for p in ("countersign-binding/1", agent, gate, method, host, path, query, sha256)]
    for field in sorted([_utf8(p) for p in field] for field in fields):
        parts += field
    return digest(b"".join(len(part).to_bytes(8, "big") + part for part in parts))


def _utf8(part: str | bytes) -> bytes:
    return part.encode() if isinstance(part, str) else part
