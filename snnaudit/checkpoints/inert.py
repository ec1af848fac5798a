"""Read a pickle without importing or calling anything that it names.

Containers and numbers come back as themselves, but for keys other than text. Each class, function
or object becomes a `StandIn`, which only remembers what it was given. `pickle.Unpickler` cannot be
held to a budget, and lets a file change whatever it has built, so the instructions are run here.
"""

import pickletools
import re
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pickle import STOP, UnpicklingError
from typing import IO, Any

from snnaudit.limits import MAX_DEPTH, MAX_KEY_LENGTH, MAX_PICKLE_STEPS, OverLimit, check_expansion

DEAR = 8
"""The further steps that a set, a class or a tensor counts for, since each takes more memory."""

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_KINDS = {
    "literal": ".*(INT|FLOAT|STRING|UNICODE|BYTE).*|LONG[14]?",
    "constant": "|".join(_CONSTANTS),
    "put": ".*BINPUT|MEMOIZE",
    "get": ".*BINGET",
    "tuple": "TUPLE.?",
    "call": "REDUCE|NEWOBJ.*",
    "fill": "SETITEMS?|APPENDS?|ADDITEMS",
    "note": "PROTO|FRAME",
}
_CONTAINERS = {list, tuple, set, frozenset}
_MAPPINGS = {dict, OrderedDict}
_TEXTS = {str, bytes, bytearray}


def _instruction(opcode: pickletools.OpcodeInfo) -> tuple[str, str, Any, int, bool]:
    """Its name, kind, argument's reader, count of operands, and whether more follow a mark."""
    kind = next((kind for kind, names in _KINDS.items() if re.fullmatch(names, opcode.name)), "")
    marked = pickletools.markobject in opcode.stack_before
    count = len(opcode.stack_before) - 2 * marked
    return opcode.name, kind, opcode.arg and opcode.arg.reader, count, marked


_INSTRUCTIONS = {op.code.encode("latin1"): _instruction(op) for op in pickletools.opcodes}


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
        """Pay for copying or searching: a shared value counts each time it is reached."""
        for _ in range(MAX_DEPTH + 1):
            inner: list[Any] = []
            text = 0
            for value in values:
                if (kind := type(value)) in _TEXTS:
                    text += len(value)
                elif kind in _CONTAINERS and value:
                    self.step(len(value))
                    inner += value
                elif kind in _MAPPINGS and value:
                    self.step(2 * len(value))
                    inner += *value, *value.values()
            if text:
                self.hold(text)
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
        memo: list[Any] = []
        while (code := file.read(1)) != STOP:
            self._budget.step()
            if code not in _INSTRUCTIONS:
                raise UnpicklingError(f"{code!r} is no instruction" if code else "it ends too soon")
            name, kind, read, count, marked = _INSTRUCTIONS[code]
            argument = read and read(file)
            if kind == "literal":
                stack.append(argument)
            elif kind == "put":
                _remember(memo, argument, stack[-1])
            elif kind == "get":
                stack.append(memo[argument])
            elif kind == "constant":
                stack.append(_CONSTANTS[name])
            elif name == "MARK":
                below.append(stack)
                stack = []
            elif kind != "note":
                operands = []
                if marked:
                    operands, stack = stack, below.pop()
                for _ in range(count):
                    operands.insert(0, stack.pop())
                if name not in ("POP", "POP_MARK"):
                    stack.append(self._result(name, kind, argument, operands))
        self._budget.walk([stack[-1], *self._kept])
        return stack[-1]

    def _result(self, name: str, kind: str, argument: Any, operands: list[Any]) -> Any:
        match kind or name:
            case "tuple":
                return tuple(operands)
            case "EMPTY_DICT":
                return {}
            case "EMPTY_LIST":
                return []
            case "fill":
                return _fill(name, operands[0], operands[1:])
            case "call":
                return self.call(*operands[:2])
            case "BINPERSID":
                self._budget.walk(operands)
                return self._persistent(*operands)
            case "BUILD":
                return self._set_state(*operands)
            case "GLOBAL" | "STACK_GLOBAL":
                self._budget.step(DEAR)
                return StandIn(".".join(_keys(operands or argument.split(" ", 1))))
            case "EMPTY_SET" | "FROZENSET":
                self._budget.step(DEAR)
                return (set if name == "EMPTY_SET" else frozenset)(_keys(operands))
        raise UnpicklingError(f"torch.save never writes the instruction {name}")

    def call(self, function: StandIn, arguments: tuple[Any, ...]) -> Any:
        if type(function) is not StandIn or type(arguments) is not tuple:
            raise UnpicklingError("it calls what is no function")
        if function.origin not in self._builders:
            self._kept.append(arguments)
            return StandIn(function.origin, arguments)
        self._budget.walk([arguments])
        return self._builders[function.origin](*arguments)

    def _set_state(self, target: Any, state: Any) -> Any:
        self._kept.append(state)
        if isinstance(target, StandIn):
            target.state = state
        elif isinstance(target, OrderedDict):  # A state dict lists its modules there.
            vars(target)["_metadata"] = state.get("_metadata", ())
        else:
            raise UnpicklingError(f"it sets the state of a {type(target).__name__}")
        return target


def _remember(memo: list[Any], place: int | None, value: Any) -> None:
    if place is None or place == len(memo):
        memo.append(value)
    elif place == 1 and not memo:  # Python 2 counted from 1.
        memo += None, value
    else:
        memo[place] = value


def _fill(name: str, target: Any, items: list[Any]) -> Any:
    if isinstance(target, dict) and name.startswith("SET"):
        target.update(zip(_keys(items[::2]), items[1::2], strict=True))
    elif isinstance(target, list) and name.startswith("APPEND"):
        target += items
    elif isinstance(target, set) and name == "ADDITEMS":
        target.update(_keys(items))
    elif not isinstance(target, StandIn):  # A subclass of those keeps none of its items.
        raise UnpicklingError(f"it adds items to a {type(target).__name__}")
    return target


def _keys(keys: Any) -> list[Any]:
    """Only names are ever looked up. Other keys are blanked: a file could make them collide."""
    kept = []
    for key in sequence(keys):
        if type(key) is str and len(key) > MAX_KEY_LENGTH:
            raise OverLimit(f"has a key of over {MAX_KEY_LENGTH:,} characters")
        kept.append(key if type(key) is str else object())
    return kept


def sequence(value: Any) -> Any:
    """Refuse a text or a tensor in a list's place: the budget has not counted their items."""
    if type(value) not in (list, tuple):
        raise UnpicklingError(f"it has a {type(value).__name__} in the place of a list")
    return value


def _set(items: Any = ()) -> set[Any]:
    return set(_keys(items))


def _ordered_dict(pairs: Any = ()) -> Any:
    """Python 2 passed the items here."""
    items = [item for pair in sequence(pairs) for item in sequence(pair)]
    return _fill("SETITEMS", OrderedDict(), items) if items else OrderedDict()


_BUILT_IN = {
    "collections.OrderedDict": _ordered_dict,
    "builtins.set": _set,
    "__builtin__.set": _set,
}
