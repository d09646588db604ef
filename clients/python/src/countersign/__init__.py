"""Call tools through a Countersign gate, and record approvals at it.

An agent's tools use Gate or AsyncGate. An app with its own approval prompt
uses Delegate or AsyncDelegate, out of the model's reach.
"""

from ._binding import Field, binding, digest
from ._delegate import AsyncDelegate, ConsoleError, Delegate, Recorded
from ._encoding import Arguments, encode
from ._gate import AsyncGate, Gate
from ._result import Executed, NoResult, NotExecuted, Result
from ._resume import GateError, Status
from ._token import AsyncToken, Token

__all__ = [
    "Arguments",
    "AsyncDelegate",
    "AsyncGate",
    "AsyncToken",
    "ConsoleError",
    "Delegate",
    "Executed",
    "Field",
    "Gate",
    "GateError",
    "NoResult",
    "NotExecuted",
    "Recorded",
    "Result",
    "Status",
    "Token",
    "binding",
    "digest",
    "encode",
]
