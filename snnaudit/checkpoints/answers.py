"""Every setting of a model, with where its value came from."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from snnaudit.errors import SnnauditError
from snnaudit.files import read_toml, refuse_newer, validate
from snnaudit.schema.card import Card
from snnaudit.schema.model import Setting

REQUIRED = {
    "timesteps": "how many time steps the model runs for",
    "target": 'what it predicts, such as "gender"',
    "classes": 'the class names in output order, such as ["Female", "Male"]',
    "input.size": "the image side in pixels, or [height, width]",
    "input.mean": "as in Normalize(mean, std), or 0 if pixels stay in 0…1",
    "input.std": "as in Normalize(mean, std), or 1 if pixels stay in 0…1",
}
# These let the rest of an incomplete card be checked.
_FILLERS = {
    "timesteps": 1,
    "target": "?",
    "classes": ("0", "1"),
    "input.size": 1,
    "input.mean": 0,
    "input.std": 1,
}
_TABLES = ("input", "forward", "settings", "neurons")
_ORDER = [*REQUIRED, "input.resize", "input.channels", "input.encoding"]

CardSource = str | Path | Card | Mapping[str, Any] | None


def card_beside(model: Path) -> Path:
    """`net.toml` for `net.pt` or `net.pth.tar`. A `net.pt.toml` is found too."""
    usual = model.with_suffix(".toml")
    others = [model.with_name(f"{model.name}.toml"), usual]
    if model.suffix == ".tar":
        usual = model.with_suffix("").with_suffix(".toml")
    return next((path for path in others if path.is_file()), usual)


def flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    """A card's values by dotted name, such as "input.size"."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if key in _TABLES and isinstance(value, Mapping):
            flat |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            flat[key] = value
    return {name: value for name, value in flat.items() if value is not None}


def _nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in flat.items():
        table, dot, key = name.partition(".")
        if dot and table in _TABLES and table not in flat:
            values.setdefault(table, {})[key] = value
        else:
            values[name] = value
    return values


class Answers:
    """Starts from what the user gave; the readers add what they read, assume or must ask."""

    def __init__(self, model: str, card: CardSource) -> None:
        self.model = model
        self.card_path = Path(card) if isinstance(card, str | Path) else None
        self.card_name = str(self.card_path or "the card")
        if isinstance(card, str | Path):
            card = read_toml(Path(card))
        elif isinstance(card, Card):
            card = card.model_dump(exclude_unset=True)
        self._settings: dict[str, Setting] = {}
        given = flatten(card or {})
        refuse_newer(self.card_name, "card", given.get("version"))
        checked = flatten(self._validated(given, self.card_name).model_dump())
        for name in given.keys() - {"version"}:
            # Reports show this, so it names no folder.
            self._set(name, checked.get(name, given[name]), "given", Path(self.card_name).name)
        if absent := [name for name in self["overrides"] or () if name not in given]:
            raise SnnauditError(
                f"{self.card_name}: 'overrides' names '{absent[0]}', which the card does not set. "
                'Name keys such as "timesteps" or "settings.tau".'
            )

    def __getitem__(self, name: str) -> Any:
        """The value so far, or None."""
        return self._settings[name].value if name in self._settings else None

    def is_open(self, name: str) -> bool:
        return name in self._settings and self[name] is None

    def table(self, table: str) -> dict[str, Any]:
        return _nest(self._values()).get(table, {})

    def read(self, name: str, value: Any, where: str) -> None:
        """Record a fact of the model, which nothing known so far may contradict."""
        self._refuse_other(name, value, where, "Correct whichever is wrong.")
        if name in REQUIRED:
            sizes = {key: self[key] for key in ("timesteps", "input.size") if self[key]}
            self._validated(sizes | {name: value}, f"{self.model}, by {where}")
        self._set(name, value, "read", where)

    def read_argument(self, name: str, value: Any, where: str) -> None:
        """Record a saved training argument, from which a card departs only by `overrides`."""
        if not self.is_overridden(name):
            line = f"overrides = [{spelled(name)}]"
            advice = f"Correct the card or, if it is right, begin it with: {line}"
            self._refuse_other(name, value, where, advice)
            self.read(name, value, where)
        else:
            self.outrank(name, value, where)

    def outrank(self, name: str, value: Any, where: str) -> None:
        """Keep the card's value, and show the file's beside it if that differs."""
        if not _same(self[name], value):
            card = Path(self.card_name).name
            self._set(name, self[name], "given", f"{card}, against {spelled(value)} by {where}")

    def is_overridden(self, name: str) -> bool:
        return name in (self["overrides"] or ())

    def offer(self, name: str, value: Any, where: str) -> None:
        """Record a value of the file's that the card may override."""
        if self[name] is None:
            self._set(name, value, "read", where)

    def assume(self, name: str, value: Any, default: str) -> Any:
        if self[name] is None:
            self._set(name, value, "assumed", default)
        return self[name]

    def require(self, name: str, question: str) -> Any:
        if name not in self._settings:
            self._set(name, None, "missing", question)
        return self[name]

    def require_classes(self, outputs: int) -> None:
        classes = self.require("classes", f"the names of its {outputs} classes, in output order")
        if classes and len(classes) != outputs:
            raise SnnauditError(
                f"{self.card_name}: names {len(classes)} classes, but {self.model} has {outputs}. "
                "List one class for each output, in order."
            )

    def refuse_unused(self, name: str, reason: str) -> None:
        """Refuse a key or a table of the card's that would change nothing."""
        shown = f"[{name}]" if name in _TABLES else name
        if self.table(name) if name in _TABLES else self[name] is not None:
            raise SnnauditError(
                f"{self.card_name}: {shown} has no effect, since {reason}. Remove it."
            )

    def record(self, setting: Setting) -> None:
        self._settings[setting.name] = setting

    @property
    def settings(self) -> tuple[Setting, ...]:
        def place(setting: Setting) -> tuple[int, int, str]:
            table = setting.name.partition(".")[0]
            known = _ORDER.index(setting.name) if setting.name in _ORDER else len(_ORDER)
            return _TABLES.index(table) if table in _TABLES else -1, known, setting.name

        return tuple(sorted(self._settings.values(), key=place))

    @property
    def missing(self) -> list[Setting]:
        return [setting for setting in self.settings if setting.origin == "missing"]

    def card(self) -> Card:
        return validate(Card, _nest(self._values()), self.card_name)

    def _refuse_other(self, name: str, value: Any, where: str, advice: str) -> None:
        known = self._settings.get(name)
        if known and known.origin in ("given", "read") and not _same(known.value, value):
            raise SnnauditError(
                f"{self.model}: {name} is {spelled(value)} by {where}, but "
                f"{spelled(known.value)} by {known.detail}. {advice}"
            )

    def _values(self) -> dict[str, Any]:
        return {name: s.value for name, s in self._settings.items() if s.value is not None}

    @staticmethod
    def _validated(given: dict[str, Any], source: str) -> Card:
        values = _FILLERS | given
        if "input" in given:  # not a table, which validation will say
            values = {name: item for name, item in values.items() if not name.startswith("input.")}
        if "classes" not in given:
            values.pop("positive", None)
        return validate(Card, _nest(values), source)

    def _set(
        self, name: str, value: Any, origin: Literal["read", "given", "assumed", "missing"], by: str
    ) -> None:
        self.record(Setting(name=name, value=value, origin=origin, detail=by))


def spelled(value: Any) -> str:
    """A value as TOML writes it."""
    if isinstance(value, Mapping):
        pairs = [f"{spelled(k)} = {spelled(v)}" for k, v in value.items() if v is not None]
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, float):
        return repr(value)
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")


def _same(first: Any, second: Any) -> bool:
    """Equal, where one number also stands for that number on every side or channel."""
    firsts, seconds = (list(v) if isinstance(v, list | tuple) else [v] for v in (first, second))
    if len(firsts) == 1 or len(seconds) == 1:
        return all(a == b for a in firsts for b in seconds)
    return firsts == seconds
