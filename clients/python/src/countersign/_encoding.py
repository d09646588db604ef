"""The one way from a tool's arguments to the bytes that are approved and sent."""

import json
import math
from collections.abc import Mapping
from decimal import Decimal

Arguments = bytes | str | Mapping[str, object] | None
"""Exact bytes, a model's raw argument string, parsed arguments, or no body."""

_MAX_DEPTH = 200  # the gate's default limit; it also ends a cycle


def encode(arguments: Arguments) -> bytes:
    """Return the bytes that stand for these arguments.

    Bytes and strings are never parsed. A mapping is written as canonical JSON
    (RFC 8785), except that an int keeps all of its digits. A value that JSON
    can't hold raises TypeError or ValueError.
    """
    if arguments is None:
        return b""
    if isinstance(arguments, bytes):
        return arguments
    return (arguments if isinstance(arguments, str) else _canonical(arguments, 1)).encode()


def _canonical(value: object, depth: int) -> str:
    if value is None or isinstance(value, (bool, int, str)):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float):
        return _number(float(value))
    if depth > _MAX_DEPTH:
        raise ValueError(f"the arguments are nested more than {_MAX_DEPTH} deep")
    if isinstance(value, (list, tuple)):
        return "[" + ",".join([_canonical(item, depth + 1) for item in value]) + "]"
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise TypeError("every key in the arguments must be a string")
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        members = [_canonical(key, depth) + ":" + _canonical(value[key], depth + 1) for key in keys]
        return "{" + ",".join(members) + "}"
    raise TypeError(f"JSON can't hold a {type(value).__name__}: convert it first, the same way on both sides")


def _number(value: float) -> str:
    """Write a float as JavaScript does, so that 20.0 is 20 in both languages."""
    if not math.isfinite(value):
        raise ValueError(f"JSON can't hold the number {value}")
    if value == 0:
        return "0"
    shortest = Decimal(repr(value))
    if 1e-6 <= abs(value) < 1e21:
        return format(shortest, "f").removesuffix(".0")
    return format(shortest, "e")
