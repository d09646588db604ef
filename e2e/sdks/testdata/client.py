"""Runs a recipe, which is the first argument, and then evaluates each line of input as an agent's code."""

import json
import sys
from typing import Any


def stay_on_loopback(event: str, args: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo" and args[0] != "127.0.0.1":
        raise SystemExit(f"the client went for {args[0]}")


def main() -> None:
    sys.addaudithook(stay_on_loopback)
    names: dict[str, Any] = {}
    exec(sys.argv[1], names)
    if "stripe" in names:
        names["stripe"].enable_telemetry = False
    for line in sys.stdin:
        try:
            outcome = {"value": json.dumps(eval(line, names), default=str)}
        except Exception as error:
            outcome = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(outcome), flush=True)


main()
