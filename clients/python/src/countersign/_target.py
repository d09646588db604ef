"""Checks shared by both sides, so that they name the same request."""

import re
from urllib.parse import unquote

import httpx

JSON = "application/json"


def base_url(url: str) -> str:
    parsed = httpx.URL(url)
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo or re.search("[?#]", url):
        raise ValueError("the URL must be like https://tools.example.com, with no user, query or fragment")
    return url.rstrip("/")


def join(base: str, path: str) -> httpx.URL:
    """Refuse what a URL parser would quietly turn into another path: a model may have chosen part of it."""
    segments = unquote(path.partition("?")[0]).split("/")
    if not path.startswith("/") or re.search(r"[#\\\x00-\x1f\x7f]", path) or {".", ".."} & set(segments):
        raise ValueError(f"the path must start with / and hold no dot segment, #, \\ or control: {path!r}")
    return httpx.URL(base + path)


def check_call_id(call_id: str) -> str:
    if not re.fullmatch("[!-~]{1,200}", call_id):
        raise ValueError("a call ID is 1 to 200 visible ASCII characters")
    return call_id


def json_object(response: httpx.Response) -> dict[str, object]:
    """Return the JSON object in an answer, or an empty one."""
    try:
        value = response.json()
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def string(members: dict[str, object], name: str) -> str | None:
    value = members.get(name)
    return value if isinstance(value, str) else None
