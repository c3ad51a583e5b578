"""Who can enter a comparison: fitgym's agents and controls, and any class, in a form that other processes can load."""

import hashlib
import inspect
import os
import pickle
import sys
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle


class BuiltIn(NamedTuple):
    class_name: str
    uses_model: str
    """What it uses a model of the env for."""


AGENTS = {
    "dqmp": BuiltIn("DQMP", "learning and acting"),
    "aqp": BuiltIn("AQP", "learning and acting"),
    "aqp-learned": BuiltIn("AQP", "its own, learned"),
    "q-learning": BuiltIn("QLearning", "no"),
    "ppo": BuiltIn("PPO", "no"),
    "dqn": BuiltIn("DQN", "no"),
    "a2c": BuiltIn("A2C", "no"),
}
CONTROLS = {
    "levenberg-marquardt": BuiltIn("LevenbergMarquardt", "acting"),
    "walking-distance": BuiltIn("WalkingDistance", "acting"),
    "straight-line": BuiltIn("StraightLine", "acting"),
    "no-planning": BuiltIn("NoPlanning", "acting"),
    "random": BuiltIn("Random", "no"),
}
BUILT_IN = AGENTS | CONTROLS
AgentSource = str | type
"""The name of one of fitgym's agents, "module:Class", "file.py:Class", or a class."""


class ImportFailure(ValueError):
    """An outside agent's code cannot be loaded."""


@dataclass(frozen=True)
class Entrant:
    name: str
    """In tables. An outside agent has its class's."""
    home: str = ""
    """An outside class's module, or the absolute path of its file."""
    code: bytes = field(default=b"", repr=False)
    """That file's text, or the pickled class. Another machine then needs no copy of it."""
    folder: str = ""
    """Where its imports are looked for too."""
    fingerprint: str = ""
    """Of its source, which can change while its name stays."""

    @property
    def is_built_in(self) -> bool:
        return not (self.home or self.code)

    def load(self) -> Any:
        """The class."""
        if self.is_built_in:
            home = "fitgym.agents" if self.name in AGENTS else "fitgym.experiments.controls"
            return getattr(import_module(home), BUILT_IN[self.name].class_name)
        if self.folder and self.folder not in sys.path:
            sys.path.append(self.folder)
        try:
            if not self.home:
                return pickle.loads(self.code)
            module = _module_from(self.home, self.code) if _is_file(self.home) else import_module(self.home)
            return getattr(module, self.name)
        except (Exception, SystemExit) as error:  # The user's module can fail in any way.
            raise ImportFailure(f"the agent {self.home}:{self.name} cannot be imported: {error!r}") from error


def entrant_for(source: AgentSource) -> Entrant:
    """Raises `ImportFailure` for code that does not load, and ValueError for a name that is no agent's."""
    if isinstance(source, type):
        return _from_class(source)
    if not isinstance(source, str):
        raise ValueError(
            f"an agent must be given as a name or a class, so that each run builds its own, got {source!r}"
        )
    home, _, name = source.rpartition(":")
    if not home:
        if source.lower() not in BUILT_IN:
            choices = ", ".join(map(repr, BUILT_IN))
            raise ValueError(f"unknown agent {source!r}; choose from {choices}, or give module:Class or file.py:Class")
        return Entrant(source.lower())
    if _is_file(home):
        path = Path(home).expanduser().absolute()
        try:
            code = path.read_bytes()
        except OSError as error:
            raise ImportFailure(f"the agent {source} cannot be imported: {error}") from None
        entrant = Entrant(name, str(path), code, str(path.parent), _digest(code))
    else:
        entrant = Entrant(name, home, folder=str(Path.cwd()))
    kind = entrant.load()
    if not callable(kind):
        raise ImportFailure(f"the agent {source} is no class, but {kind!r:.60}")
    if entrant.fingerprint:
        return _checked(entrant)
    return _checked(replace(entrant, fingerprint=_digest(_source_of(inspect.getmodule(kind)))))


def name_of(source: AgentSource) -> str:
    """What tables call an agent, even if it cannot be imported."""
    return source.__name__ if isinstance(source, type) else source.rpartition(":")[2]


def _from_class(kind: type) -> Entrant:
    if kind.__module__.startswith("fitgym."):
        for name, built_in in BUILT_IN.items():
            if built_in.class_name == kind.__name__:
                return Entrant(name)
    try:
        code = cloudpickle.dumps(kind)
    except Exception as error:
        raise ImportFailure(f"the agent {kind.__name__} cannot be sent to other processes: {error!r}") from error
    package = sys.modules.get(kind.__module__.partition(".")[0])
    file = getattr(package, "__file__", None)
    folder = Path(file).absolute().parents[int(hasattr(package, "__path__"))] if file else Path.cwd()
    # The rest of a script or a notebook changes from one comparison to the next.
    source = _source_of(kind) or b"".join(_source_of(each) for each in vars(kind).values())
    return _checked(Entrant(kind.__name__, code=code, folder=os.fspath(folder), fingerprint=_digest(source)))


def _checked(entrant: Entrant) -> Entrant:
    if entrant.name in BUILT_IN:
        raise ValueError(f"{entrant.name} is the name of one of fitgym's agents; give your class another")
    return entrant


def _is_file(home: str) -> bool:
    return home.lower().endswith(".py")


def _module_from(path: str, code: bytes) -> ModuleType:
    name = f"{Path(path).stem.replace('.', '_')}_{_digest(path.encode() + code)}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)  # Dataclasses and pickle look a class's module up there.
        module.__file__ = path
        try:
            exec(compile(code, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _source_of(part: Any) -> bytes:
    try:
        return inspect.getsource(part).encode()
    except OSError, TypeError:
        return b""


def _digest(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()[:20]
