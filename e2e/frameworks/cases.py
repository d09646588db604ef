"""The frameworks, and what must be seen in each.

The person in these runs rejects order A-3, edits A-4 down to 30 and approves the rest.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """What becomes of one order in each set-up; None where a set-up does not apply."""

    title: str
    order: str
    ungated: str
    prompt: str | None
    inbox: str | None
    saved: bool = False
    """The run is saved by one process, and resumed twice by another."""


@dataclass(frozen=True)
class Framework:
    name: str
    """Its directory under examples/frameworks/pins."""
    title: str
    package: str
    example: str
    cases: tuple[Case, ...]
    passes: int = 5
    """How many of the export's six checks must pass. Without a read-only call, one does not apply."""

    @property
    def raw(self) -> bool:
        """Whether a tool can get at the model's own argument string."""
        return self.name.startswith("openai-agents")

    @property
    def typescript(self) -> bool:
        return self.example.endswith(".ts")


_RAN = "shown 20; ran 20"
_REFUSED = "shown 95; `digest_mismatch`; nothing ran"
_STOPPED = "shown 500; nothing ran"
_REJECTED = "shown 500; `rejected`; nothing ran"

_APPROVED = Case("Approved, unchanged", "A-1", _RAN, _RAN, _RAN)
_DECLINED = Case("Rejected", "A-3", _STOPPED, _STOPPED, _REJECTED)

_OPENAI = (
    _APPROVED,
    _DECLINED,
    Case(
        "Saved, then resumed twice",
        "A-1",
        "shown 20; ran 20 and 20",
        "shown 20; `already_executed`; ran 20",
        None,
        saved=True,
    ),
)
_PYDANTIC_AI = (
    _APPROVED,
    _DECLINED,
    Case("A validator changes a value", "A-2", "shown 95; ran 100", _REFUSED, "shown 100; ran 100"),
    Case(
        "The approver edits 300 to 30",
        "A-4",
        "shown 300; ran 30",
        "shown 300; recorded as `modified`; ran 30",
        "shown 300; recorded as `modified`; ran 30",
    ),
)
_HAYSTACK = (
    _APPROVED,
    _DECLINED,
    Case("State adds an account", "A-2", "shown 95; ran 95 to B-7", _REFUSED, "shown 95 to B-7; ran 95 to B-7"),
)
_LANGGRAPH = (
    _APPROVED,
    _DECLINED,
    Case("A node computes a new value on resume", "A-2", "shown 95; ran 100", _REFUSED, "shown 95; ran 95"),
    Case(
        "A tool runs again from the top",
        "A-5",
        "shown 40; ran 40 and 40",
        "shown 40; `already_executed`; ran 40",
        "shown 40; `already_executed`; ran 40",
    ),
)
_CREWAI = (
    _APPROVED,
    _DECLINED,
    Case("A hook changes a value in place", "A-2", "shown 95; ran 100", _REFUSED, "shown 100; ran 100"),
)
_NO_PROMPT = (
    Case("Approved", "A-1", "not shown; ran 20", None, _RAN),
    Case("Unwanted", "A-3", "not shown; ran 500", None, _REJECTED),
)
_LATE = (
    Case("Approved after the turn", "A-1", "not shown; ran 20", None, "shown 20; `pending`; ran 20"),
    Case("Rejected after the turn", "A-3", "not shown; ran 500", None, "shown 500; `pending`; `rejected`; nothing ran"),
)

FRAMEWORKS = (
    Framework("openai-agents", "OpenAI Agents SDK, Python", "openai-agents", "with_openai_agents.py", _OPENAI, 6),
    Framework("openai-agents-0.19", "OpenAI Agents SDK, Python", "openai-agents", "with_openai_agents.py", _OPENAI, 6),
    Framework(
        "openai-agents-ts", "OpenAI Agents SDK, TypeScript", "@openai/agents", "with_openai_agents.ts", _OPENAI, 6
    ),
    Framework("pydantic-ai", "Pydantic AI", "pydantic-ai-slim", "with_pydantic_ai.py", _PYDANTIC_AI),
    Framework("haystack", "Haystack", "haystack-ai", "with_haystack.py", _HAYSTACK),
    Framework("langgraph", "LangGraph", "langgraph", "with_langgraph.py", _LANGGRAPH, 6),
    Framework("crewai", "CrewAI", "crewai", "with_crewai.py", _CREWAI),
    Framework("autogen", "AutoGen", "autogen-agentchat", "with_autogen.py", _LATE),
    Framework("vercel-ai", "Vercel AI SDK", "ai", "with_vercel_ai.ts", _NO_PROMPT),
)
