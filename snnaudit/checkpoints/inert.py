"""Read a pickle without importing or calling anything that it names.

Containers and numbers come back as themselves. Every class, function or object becomes a `StandIn`,
which only remembers what it was given. `pickle.Unpickler` cannot be held to a budget, and lets a
file change whatever it has built, so the instructions that `pickletools` decodes are run here.
"""

import pickletools
import re
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pickle import UnpicklingError
from typing import IO, Any

from snnaudit.limits import MAX_DEPTH, MAX_KEY_LENGTH, MAX_PICKLE_STEPS, OverLimit, check_expansion

_LITERALS = {
    opcode.name
    for opcode in pickletools.opcodes
    if re.search("INT|LONG[14]?$|FLOAT|STRING|UNICODE|BYTE", opcode.name)
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_BUILT_IN = {"collections.OrderedDict": OrderedDict, "builtins.set": set, "__builtin__.set": set}
_CONTAINERS = (list, tuple, set, frozenset, dict)


@dataclass(eq=False, repr=False)
class StandIn:
    """The class or function called `origin`, or an object or result of it."""

    origin: str
    arguments: tuple[Any, ...] = ()
    state: Any = None

    @property
    def attributes(self) -> dict[str, Any]:
        return self.state if isinstance(self.state, dict) else {}


class Budget:
    """The work and the memory that reading a file of `size` bytes may take."""

    def __init__(self, size: int) -> None:
        self._size, self._steps, self._held = size, 0, 0

    def step(self, count: int = 1) -> None:
        self._steps += count
        if self._steps > MAX_PICKLE_STEPS:
            raise OverLimit(f"takes over {MAX_PICKLE_STEPS:,} steps to unpickle")

    def hold(self, size: int) -> None:
        self._held += size
        check_expansion(self._size, self._held)

    def walk(self, values: Iterable[Any]) -> None:
        """Pay for hashing, copying or searching: a shared value counts each time it is reached."""
        for _ in range(MAX_DEPTH + 1):
            inner: list[Any] = []
            for value in values:
                if isinstance(value, _CONTAINERS):
                    items = [*value, *value.values()] if isinstance(value, dict) else value
                    self.step(len(items))
                    inner += items
                elif isinstance(value, str | bytes | bytearray):
                    self.hold(len(value))
            if not (values := inner):
                return
        raise OverLimit(f"nests its values over {MAX_DEPTH} deep")


class Unpickler:
    """Runs one pickle. `builders` stand for the functions of those names."""

    def __init__(
        self,
        budget: Budget,
        builders: dict[str, Callable[..., Any]],
        persistent: Callable[[Any], Any],
    ) -> None:
        self._budget, self._persistent = budget, persistent
        self._builders = _BUILT_IN | builders
        self._kept: list[Any] = []
        """What the stand-ins hold."""

    def load(self, file: IO[bytes]) -> Any:
        stack: list[Any] = []
        below: list[list[Any]] = []
        memo: dict[int, Any] = {}
        for opcode, argument, _ in pickletools.genops(file):
            self._budget.step()
            name = opcode.name
            if name in _LITERALS:
                stack.append(argument)
            elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
                memo[len(memo) if argument is None else argument] = stack[-1]
            elif name in ("BINGET", "LONG_BINGET"):
                stack.append(memo[argument or 0])
            elif name == "MARK":
                below.append(stack)
                stack = []
            elif name == "GLOBAL":
                stack.append(StandIn(str(argument).replace(" ", ".")))
            elif name not in ("PROTO", "FRAME", "STOP"):
                takes, marked = opcode.stack_before, []
                if pickletools.markobject in takes:
                    takes, marked, stack = takes[:-2], stack, below.pop()
                operands = [stack.pop() for _ in takes][::-1] + marked
                if opcode.stack_after:
                    stack.append(self._result(name, operands))
        self._budget.walk([stack[-1], *self._kept])
        return stack[-1]

    def _result(self, name: str, operands: list[Any]) -> Any:
        match name:
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(operands)
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                return self.call(*operands[:2])
            case "BINPERSID":
                self._budget.walk(operands)
                return self._persistent(*operands)
            case "SETITEM" | "SETITEMS" | "APPEND" | "APPENDS" | "ADDITEMS":
                return self._fill(name, operands[0], operands[1:])
            case "BUILD":
                return self._set_state(*operands)
            case "STACK_GLOBAL":
                return StandIn(".".join(self._keys(operands)))
            case "FROZENSET":
                return frozenset(self._keys(operands))
            case _ if name in _EMPTY:
                return _EMPTY[name]()
            case _ if name in _CONSTANTS:
                return _CONSTANTS[name]
        raise UnpicklingError(f"torch.save never writes the instruction {name}")

    def call(self, function: StandIn, arguments: tuple[Any, ...]) -> Any:
        if type(function) is not StandIn or type(arguments) is not tuple:
            raise UnpicklingError("it calls what is no function")
        if function.origin not in self._builders:
            self._kept.append(arguments)
            return StandIn(function.origin, arguments)
        self._budget.walk([arguments])
        return self._builders[function.origin](*arguments)

    def _fill(self, name: str, target: Any, items: list[Any]) -> Any:
        if name.startswith("SET") and isinstance(target, dict):
            target.update(zip(self._keys(items[::2]), items[1::2], strict=True))
        elif name.startswith("APPEND") and isinstance(target, list):
            target += items
        elif name == "ADDITEMS" and isinstance(target, set):
            target.update(self._keys(items))
        elif not isinstance(target, StandIn):  # A subclass of those keeps none of its items.
            raise UnpicklingError(f"it adds items to a {type(target).__name__}")
        return target

    def _set_state(self, target: Any, state: Any) -> Any:
        self._kept.append(state)
        if isinstance(target, StandIn):
            target.state = state
        elif isinstance(target, OrderedDict):  # A state dict lists its modules there.
            vars(target)["_metadata"] = state.get("_metadata", ())
        else:
            raise UnpicklingError(f"it sets the state of a {type(target).__name__}")
        return target

    def _keys(self, keys: list[Any]) -> list[Any]:
        if any(isinstance(key, str) and len(key) > MAX_KEY_LENGTH for key in keys):
            raise OverLimit(f"has a key of over {MAX_KEY_LENGTH:,} characters")
        self._budget.walk(keys)
        return keys
