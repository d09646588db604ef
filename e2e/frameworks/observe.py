"""Run an example against a fresh gate and tool, play the person, and note what happened."""

import base64
import json
import os
import re
import subprocess
import threading
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from stack import Stack, binary

_LIMIT = 600  # seconds for one process


class Miss(Exception):
    """Something that had to be seen was not."""


@dataclass
class Seen:
    shown: list[str] = field(default_factory=list)
    """Arguments, as the person saw them at a prompt or in the inbox."""
    received: list[str] = field(default_factory=list)
    """Arguments, as the tool got them."""
    output: list[str] = field(default_factory=list)
    """The example's lines, in which the scripted model repeats what it was told."""
    events: list[dict[str, Any]] = field(default_factory=list)
    checks: Counter[str] = field(default_factory=Counter)
    """The outcomes that `countersign check` gave the export."""

    def describe(self, order: str) -> str:
        """Tell one order's story, as a cell of the table."""
        shown, ran = _amounts(self.shown, order), _amounts(self.received, order)
        told = "\n".join(line for line in self.output if f"{order}: " in line)
        codes = re.findall(r"(?:Not executed|No result) \((\w+)\)", told)
        refs = {e["ref"] for e in self.events if e.get("call_id", "").endswith(order)}
        edited = any(e.get("ref") in refs and e.get("disposition") == "modified" for e in self.events)
        parts = [f"shown {shown}" if shown else "not shown", *(f"`{code}`" for code in codes)]
        parts += ["recorded as `modified`"] if edited else []
        return "; ".join([*parts, f"ran {ran}" if ran else "nothing ran"])


def observe(commands: list[list[str]], env: dict[str, str], *, inbox: bool, export: bool) -> Seen:
    seen = Seen()
    with Stack() as stack:
        for command in commands:
            _Person(stack, seen, inbox).attend(command, env)
        seen.received = [request["body"] for request in stack.tool.received]
        if export:
            _check_export(stack, seen)
    return seen


class _Person:
    def __init__(self, stack: Stack, seen: Seen, inbox: bool) -> None:
        self._stack, self._seen, self._inbox = stack, seen, inbox
        self._deciding = threading.Lock()

    def attend(self, command: list[str], env: dict[str, str]) -> None:
        process = subprocess.Popen(
            command,
            cwd=self._stack.directory,
            env=os.environ | self._stack.env | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        terminal = threading.Thread(target=self._answer_prompts, args=(process,))
        terminal.start()
        try:
            for _ in range(_LIMIT * 10):
                terminal.join(0.1)
                if not terminal.is_alive():
                    process.wait(_LIMIT)
                    break
                self._empty_inbox()
            else:
                self._seen.output.append(f"(stopped after {_LIMIT} seconds)")
        finally:
            process.kill()
            process.wait()
        if process.returncode != 0:
            raise Miss("\n".join([f"{command} ended with status {process.returncode}:", *self._seen.output]))

    def _answer_prompts(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        for line in process.stdout:
            self._seen.output.append(line.rstrip())
            if prompt := re.match(r"Approve the refund (.*)\? \[", line):
                print(self._decide(prompt[1]), file=process.stdin, flush=True)
            elif line.endswith("press Enter.\n"):
                self._empty_inbox()
                print(file=process.stdin, flush=True)

    def _empty_inbox(self) -> None:
        if not self._inbox:
            return
        with self._deciding:
            for listed in self._stack.as_approver("/calls?state=pending")["calls"]:
                call = self._stack.as_approver(f"/calls/{listed['ref']}")
                answer = self._decide(base64.b64decode(call["body_base64"]).decode())
                decision = {"decision": "approve", "binding": call["binding"]}
                if answer == "n":
                    decision |= {"decision": "reject", "reason": "Too much."}
                elif answer != "y":
                    decision |= {"body_base64": base64.b64encode(answer.encode()).decode()}
                self._stack.as_approver(f"/calls/{call['ref']}/decision", decision)

    def _decide(self, shown: str) -> str:
        self._seen.shown.append(shown)
        return {"A-3": "n", "A-4": '{"order":"A-4","amount":30}'}.get(json.loads(shown)["order"], "y")


def _check_export(stack: Stack, seen: Seen) -> None:
    export, key = stack.directory / "export.jsonl", stack.directory / "key"
    export.write_bytes(stack.fetch("AUDITOR", "/evidence"))
    key.write_bytes(stack.fetch("AUDITOR", "/key"))
    checked = subprocess.run([binary(), "check", export, "--key", key, "--json"], capture_output=True, text=True)
    if checked.returncode != 0:
        raise Miss(f"the export does not pass:\n{checked.stdout}{checked.stderr}")
    seen.checks = Counter(check["outcome"] for check in json.loads(checked.stdout)["checks"])
    seen.events = [json.loads(line) for line in export.read_bytes().splitlines()]


def _amounts(bodies: list[str], order: str) -> str:
    refunds = [refund for refund in map(json.loads, bodies) if refund["order"] == order]
    return " and ".join(f"{r['amount']:g}" + (f" to {r['account']}" if "account" in r else "") for r in refunds)
