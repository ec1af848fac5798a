"""The base of every stored record."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Immutable, with no unknown keys and no NaN: undefined is None."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
