"""The base of every stored record."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints


def lowered(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


AnyCase = BeforeValidator(lowered)
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Record(BaseModel):
    """Immutable, with no unknown keys and no NaN: undefined is None."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
