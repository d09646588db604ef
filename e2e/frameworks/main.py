"""Run agent frameworks with and without the gate, and print the table in docs/frameworks.md.

scripts/frameworks [NAME...]            run these, or all; exit 1 on any miss
scripts/frameworks try NAME SETUP       run one example yourself: prompt, inbox or ungated
scripts/frameworks install [NAME...]    only make the environments
"""

import hashlib
import os
import subprocess
import sys

import stack

from .cases import FRAMEWORKS, Framework
from .environment import Example, install, prepared
from .observe import Miss, Seen, observe

_HEAD = "| Framework | Case | Without the gate | Gate, framework's prompt | Gate, inbox | Export |\n" + "|---" * 6 + "|"
_SETUPS = ("ungated", "prompt", "inbox")


def main(arguments: list[str]) -> int:
    match arguments:
        case ["install", *names]:
            for framework in _named(names):
                install(framework)
            return 0
        case ["try", name, *setup] if setup:
            [framework] = _named([name])
            _install_tools()
            with prepared(framework) as example:
                return stack.run(example.command + setup, example.env)
        case _:
            frameworks = _named(arguments)
            _install_tools()
            return _run(frameworks)


def _named(names: list[str]) -> list[Framework]:
    known = {framework.name: framework for framework in FRAMEWORKS}
    if not known.keys() >= set(names):
        sys.exit(f"{__doc__}\nNames: {', '.join(known)}")
    return [known[name] for name in names or known]


def _install_tools() -> None:
    subprocess.run([stack.ROOT / "scripts/setup/clients"], stdout=sys.stderr, check=True)


def _run(frameworks: list[Framework]) -> int:
    documented = (stack.ROOT / "docs/frameworks.md").read_text().splitlines()
    misses: list[str] = []
    print(_HEAD, flush=True)
    for framework in frameworks:
        found: list[str] = []
        try:
            with prepared(framework) as example:
                rows = _rows(framework, example, found)
                print(*rows, sep="\n", flush=True)
                found += [f"docs/frameworks.md lacks the row {row}" for row in rows if row not in documented]
                if subprocess.call(example.type_check, env=os.environ | example.env, stdout=sys.stderr) != 0:
                    found.append("the example fails its type check")
        except (Miss, OSError, subprocess.SubprocessError) as error:
            found.append(str(error))
        misses += [f"{framework.name}: {miss}" for miss in found]
    for miss in misses:
        print("MISS", miss, file=sys.stderr)
    return 1 if misses else 0


def _rows(framework: Framework, example: Example, misses: list[str]) -> list[str]:
    runs: dict[tuple[str, bool], Seen] = {}
    rows: list[str] = []
    for case in framework.cases:
        cells, passes = [], set()
        for setup, wanted in zip(_SETUPS, (case.ungated, case.prompt, case.inbox), strict=True):
            if wanted is None:
                cells.append("n/a")
                continue
            if (setup, case.saved) not in runs:
                runs[setup, case.saved] = _observe(framework, example, setup, case.saved)
            seen = runs[setup, case.saved]
            cells.append(seen.describe(case.order))
            if cells[-1] != wanted:
                misses.append("\n".join([f"{case.title}, {setup}: {cells[-1]!r}, not {wanted!r}", *seen.output]))
            if setup != "ungated":
                passes.add(f"{seen.checks['PASS']} PASS")
        title = "" if rows else f"{framework.title} {example.version}"
        rows.append("| " + " | ".join([title, case.title, *cells, ", ".join(sorted(passes))]) + " |")
    return rows


def _observe(framework: Framework, example: Example, setup: str, saved: bool) -> Seen:
    steps = [["save", "run.json"], ["resume", "run.json", "run.json"]] if saved else [[]]
    commands = [[*example.command, setup, *step] for step in steps]
    gated = setup != "ungated"
    seen = observe(commands, example.env, inbox=setup == "inbox", export=gated)
    if gated:
        # The tool's own record is the witness that the evidence is true.
        received = sorted(hashlib.sha256(body.encode()).hexdigest() for body in seen.received)
        if received != sorted(e["sha256"] for e in seen.events if e.get("type") == "started"):
            raise Miss(f"{setup}: the export's starts are not what the tool received: {seen.received}")
        if seen.checks["PASS"] != framework.passes:
            raise Miss(f"{setup}: the export's checks gave {dict(seen.checks)}, not {framework.passes} PASS")
    if framework.raw and not set(seen.received) <= set(seen.shown):
        raise Miss(f"{setup}: the tool got {seen.received}, not the very bytes shown: {seen.shown}")
    return seen
