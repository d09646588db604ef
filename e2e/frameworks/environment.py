"""One environment for each framework, under $CACHE/frameworks, made from its pins."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stack import ROOT

from .cases import Framework

CACHE = Path(
    os.environ.get("CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "countersign"
)
EXAMPLES = ROOT / "examples/frameworks"

_PYTHON_TOOLS = CACHE / "clients/python/bin"
_NODE_TOOLS = CACHE / "clients/node/node_modules"
_ENV = {
    "PATH": f"{CACHE / 'bin'}{os.pathsep}{os.environ['PATH']}",
    "PYTHONPATH": str(ROOT / "clients/python/src"),
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "",  # or each run compiles its framework again
    # No telemetry, tracing or update checks.
    "OTEL_SDK_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "AUTOGEN_DISABLE_RUNTIME_TRACING": "true",
}


@dataclass(frozen=True)
class Example:
    """A framework's example, ready to run."""

    command: list[str]
    type_check: list[str]
    env: dict[str, str]
    version: str


def install(framework: Framework) -> Path:
    home = CACHE / "frameworks" / framework.name
    pins = EXAMPLES / "pins" / framework.name
    lock = pins / ("package-lock.json" if framework.typescript else "requirements.txt")
    installed = home / "installed"
    if installed.exists() and installed.read_bytes() == lock.read_bytes():
        return home
    if framework.typescript:
        shutil.copytree(pins, home, dirs_exist_ok=True)
        _run("npm", "ci", "--prefix", home, "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error")
    else:
        _run(_PYTHON_TOOLS / "python", "-m", "venv", "--clear", "--without-pip", home)
        _run(_PYTHON_TOOLS / "uv", "pip", "install", "--quiet", "--python", home, "--requirement", lock)
    shutil.copy(lock, installed)  # last, so that an install cut short is made again
    return home


@contextmanager
def prepared(framework: Framework) -> Iterator[Example]:
    home = install(framework)
    with tempfile.TemporaryDirectory(prefix="run-", dir=home) as scratch:
        # Some frameworks keep files in the user's home.
        env = _ENV | {"HOME": scratch, "XDG_DATA_HOME": scratch}
        make = _typescript if framework.typescript else _python
        command, type_check, version = make(framework, home, Path(scratch))
        yield Example([str(word) for word in command], [str(word) for word in type_check], env, version)


_Made = tuple[list[str | Path], list[str | Path], str]


def _python(framework: Framework, home: Path, _: Path) -> _Made:
    python, example = home / "bin/python", EXAMPLES / framework.example
    mypy: list[str | Path] = [_PYTHON_TOOLS / "mypy", "--strict", "--python-executable", python]
    version = _run(python, "-c", f"import importlib.metadata as m; print(m.version({framework.package!r}))")
    return [python, example], [*mypy, "--cache-dir", home / "mypy", example], version


def _typescript(framework: Framework, home: Path, scratch: Path) -> _Made:
    # Node looks for packages from the importing file upwards, so the example is copied below them.
    client = scratch / "node_modules/@countersign/client"
    tsc = _NODE_TOOLS / ".bin/tsc"
    _run(tsc, "--project", ROOT / "clients/typescript", "--noCheck", "--outDir", client / "dist")
    shutil.copy(ROOT / "clients/typescript/package.json", client)
    for name in ("app.ts", framework.example):
        shutil.copy(EXAMPLES / name, scratch)
    options = {"module": "nodenext", "types": ["node"], "typeRoots": [str(_NODE_TOOLS / "@types")]}
    flags = dict.fromkeys(("strict", "noEmit", "skipLibCheck", "allowImportingTsExtensions"), True)
    (scratch / "tsconfig.json").write_text(json.dumps({"compilerOptions": options | flags}))
    version = json.loads((home / "node_modules" / framework.package / "package.json").read_text())["version"]
    node: list[str | Path] = ["node", "--experimental-strip-types", "--no-warnings"]
    return [*node, scratch / framework.example], [tsc, "--project", scratch], version


def _run(*command: str | Path) -> str:
    return subprocess.check_output(command, env=os.environ | _ENV, text=True).strip()
