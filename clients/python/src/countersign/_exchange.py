"""One call's requests and answers, without I/O: when to ask again, and what to report.

testdata/clients/exchanges.json holds this and the TypeScript client to the same rules.
"""

import base64
import time
from collections.abc import Callable
from dataclasses import replace

import httpx

from ._result import Executed, NoResult, NotExecuted, Result
from ._target import json_object

_MAX_HOLD = 25  # seconds; under the idle limit of common load balancers
_PAUSE = 1.0

_FROM_TOOL = {"executed", "forwarded", "shadowed", "replayed"}
_STARTED = {"in_progress", "already_executed", "outcome_unknown"}
# These say that the call has not started, so they settle a request whose answer was lost.
_NOT_STARTED = {"pending", "modified", "rejected", "expired", "revoked", "not_sent"}
_NOT_STARTED |= {"digest_mismatch", "binding_mismatch"}
# These speak only of the request that they answer.
_REFUSED = {"denied", "policy_error", "bad_request", "unauthenticated", "too_large", "unsupported_encoding"}
_PASSING = {"store_unavailable", "overloaded"}  # no reason to end a wait
_REFUSED |= {"too_many_pending", "too_slow", "not_found", "frozen"} | _PASSING


class Exchange:
    """After each request, `answered` or `failed` gives the result, or the seconds until the next one."""

    def __init__(
        self,
        call_id: str,
        body: bytes,
        *,
        wait: float,
        accept_edit: bool = False,
        on_pending: Callable[[NotExecuted], object] | None = None,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        if not wait >= 0:
            raise ValueError("wait is a number of seconds, 0 or more")
        self.call_id = call_id
        self.body = body
        self._accept_edit = accept_edit
        self._on_pending = on_pending
        self._now = now
        self._deadline = now() + wait
        self._sent_at = now()
        self._edited = False
        self._ref: str | None = None
        # Only a gate that has shown it knows the call is sure to stop a second run:
        # one in shadow mode, or a URL that leads past the gate, would not.
        self._known = False
        self._waiting = False
        self._in_doubt: NoResult | None = None

    def begin(self) -> int:
        """Start a request, and return how many seconds the gate may hold it."""
        self._sent_at = self._now()
        return int(min(self._remaining(), _MAX_HOLD)) if self._waiting else 0

    def answered(self, response: httpx.Response) -> Result | float:
        code = response.headers.get("Countersign-Status", "")
        self._ref = response.headers.get("Countersign-Ref", self._ref)
        if code in _FROM_TOOL:
            return self._executed(code, response)
        if not code:
            return self.failed(f"HTTP {response.status_code} came without Countersign-Status", sent=True)

        problem = json_object(response)
        detail = _string(problem, "detail") or "The gate gave no detail."
        if code in _NOT_STARTED or code in _REFUSED:
            step = self._not_executed(code, detail, problem, response)
            if self._known and code in _PASSING and not isinstance(step, float):
                return self._again(step, _retry_after(response))
            return step

        status = problem.get("tool_status")
        self._in_doubt = NoResult(
            code=code if code in _STARTED else "outcome_unknown",
            text=f"No result ({code}): {detail}",
            call_id=self.call_id,
            ref=self._ref,
            tool_status=status if isinstance(status, int) else None,
        )
        if code != "in_progress":
            return self._in_doubt
        self._known = True
        return self._again(self._in_doubt, _retry_after(response))

    def failed(self, why: str, *, sent: bool) -> Result | float:
        """Take a request that got no answer from the gate. `sent` is false only if it never connected."""
        if sent:
            text = (
                f"No result (outcome_unknown): The gate's answer was lost ({why}), so the call may have run. "
                "Do not repeat it; tell the user."
            )
            self._in_doubt = NoResult(code="outcome_unknown", text=text, call_id=self.call_id, ref=self._ref)
        result = self._in_doubt or self._own("unreachable", f"The gate could not be reached ({why}).")
        return self._again(result, _PAUSE) if self._known else result

    def no_token(self, error: Exception) -> NoResult:
        """Raise the error of the token's function, unless that would hide that the call may have run."""
        if self._in_doubt is None:
            raise error
        return self._in_doubt

    def cancelled(self) -> Result:
        return self._in_doubt or self._own("cancelled", "The wait for a decision was cancelled.")

    def _executed(self, code: str, response: httpx.Response) -> Executed:
        text = response.text
        if not response.is_success:
            text = f"The tool answered HTTP {response.status_code}: {text}"
        if self._edited:
            text = f"An approver edited the call. It ran with: {self.body.decode(errors='replace')}\n{text}"
        return Executed(
            code=code,
            text=text,
            call_id=self.call_id,
            ref=self._ref,
            status=response.status_code,
            headers=response.headers,
            body=response.content,
            arguments=self.body,
            edited=self._edited,
        )

    def _not_executed(
        self, code: str, detail: str, problem: dict[str, object], response: httpx.Response
    ) -> Result | float:
        if code in _NOT_STARTED:
            self._in_doubt = None
        if self._in_doubt:
            return self._in_doubt

        approved = _string(problem, "approved_body_base64") if code == "modified" else None
        if approved is not None:  # the gate's words name a member that the model won't see
            detail = "A person approved other arguments in place of these, which did not run."
        reason = _string(problem, "reason")
        if reason and reason not in detail:
            detail += f" Reason: {reason}"
        result = replace(self._own(code, detail), review_url=_string(problem, "review_url"), reason=reason)

        if approved is not None:
            body = base64.b64decode(approved)
            if self._accept_edit and body != self.body:
                self.body, self._edited, self._known = body, True, True
                return 0.0
            text = f"{result.text}\nThe approved arguments are: {body.decode(errors='replace')}"
            return replace(result, text=text, approved_arguments=body)
        if code != "pending":
            return result

        first, self._waiting, self._known = not self._waiting, True, True
        if first and self._on_pending:
            self._on_pending(result)
        was_held = self._now() - self._sent_at >= _PAUSE
        return self._again(result, 0.0 if first or was_held else _retry_after(response))

    def _own(self, code: str, detail: str) -> NotExecuted:
        text = f"Not executed ({code}): {detail}"
        return NotExecuted(code=code, text=text, call_id=self.call_id, ref=self._ref)

    def _again(self, otherwise: Result, pause: float) -> Result | float:
        remaining = self._remaining()
        return min(pause, remaining) if remaining > 0 else otherwise

    def _remaining(self) -> float:
        return max(self._deadline - self._now(), 0.0)


def _string(problem: dict[str, object], name: str) -> str | None:
    value = problem.get(name)
    return value if isinstance(value, str) else None


def _retry_after(response: httpx.Response) -> float:
    value = response.headers.get("Retry-After", "")
    return max(float(value), _PAUSE) if value.isdecimal() else _PAUSE
