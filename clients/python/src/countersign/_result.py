"""The three ways in which a call ends. Each has `text` to hand to the model."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Executed:
    """The tool got the call and answered, perhaps with an error of its own."""

    kind: Literal["executed"] = "executed"
    code: str
    """executed, forwarded (read-only), shadowed, replayed, or declined: it did nothing, and the approval stands."""
    text: str = field(repr=False)
    """The tool's answer, after a note if the call was edited or the status is not 2xx."""
    call_id: str
    ref: str | None
    status: int
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    arguments: bytes = field(repr=False)
    """The bytes that ran or, if a near twin's ran, your own. Empty if a resume was not told them."""
    edited: bool
    """Whether those are an approver's."""
    resume_url: str | None = None

    def json(self) -> Any:
        """Parse the tool's answer."""
        return json.loads(self.body)


@dataclass(frozen=True, kw_only=True)
class NotExecuted:
    """The tool did not get these arguments."""

    kind: Literal["not_executed"] = "not_executed"
    code: str
    """The gate's code, such as pending or rejected, or the client's: cancelled or unreachable."""
    text: str
    call_id: str
    ref: str | None = None
    review_url: str | None = None
    reason: str | None = None
    """An approver's or a rule's own words."""
    approved_arguments: bytes | None = field(default=None, repr=False)
    """When the code is modified: the bytes that would run under the same call ID."""
    resume_url: str | None = None
    """For Gate.resume, status and withdraw, if the gate offers them."""
    runs_on_approval: bool = False
    """The gate will run the call by itself once it is approved."""


@dataclass(frozen=True, kw_only=True)
class NoResult:
    """The call ran, or may have. Sent under a new call ID, it could run twice."""

    kind: Literal["no_result"] = "no_result"
    code: str
    """already_executed, in_progress or outcome_unknown."""
    text: str
    call_id: str
    ref: str | None = None
    tool_status: int | None = None
    """When the code is already_executed: the HTTP status that the tool gave."""
    resume_url: str | None = None


Result = Executed | NotExecuted | NoResult
