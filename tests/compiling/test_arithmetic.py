"""Vectors compute what numpy does in the same type, at the edges of its range too."""

import numba
import numpy as np
import pytest

from snnaudit.compiling import arithmetic
from snnaudit.compiling.vectors import load, store, width

EDGES = {
    np.int32: [0, 1, -1, 7, -4097, 2**31 - 1, -(2**31), 12345678],
    np.float32: [0, -0.5, 2.5, -3.5, 0.1, 2**24, np.inf, np.nan],
}
IN_NUMPY = {
    "where": np.where,
    "smaller": lambda a, b: np.where(b < a, b, a),
    "larger": lambda a, b: np.where(b > a, b, a),
    "floor": np.floor,
    "rint": np.rint,
    "trunc": np.trunc,
    "cast": np.ndarray.astype,
    "view": np.ndarray.view,
}
ON_ANY = ["a * b + a", "3 - a", "abs(a)", "smaller(a, b)", "larger(a, 2)", "where(a != b, 0, a)"]
COMPARED = "cast((a < b) | (a >= 7) & (b <= a) & (a > -1), np.uint8)"
ON_WHOLE = [
    "a >> 3 & b | a << 5",
    "cast(cast(a, np.int64) * 3 >> 2, np.int32)",
    "cast(a, np.float32)",
]
ON_REAL = [
    "a / b",
    "floor(a) + 8 * rint(a) + 64 * trunc(a)",
    "cast(cast(a, np.float64) / 3, np.float32)",
    "view(a, np.int32)",
    "cast(where(abs(a) < 9, a, 0), np.int32)",
]


@pytest.mark.parametrize(
    ("dtype", "expression"),
    [
        *((np.int32, expression) for expression in (*ON_ANY, COMPARED, *ON_WHOLE)),
        *((np.float32, expression) for expression in (*ON_ANY, COMPARED, *ON_REAL)),
    ],
)
def test_every_pair_of_edge_values(dtype, expression):
    a, b = (grid.flatten() for grid in np.meshgrid(*[np.array(EDGES[dtype], dtype)] * 2))
    with np.errstate(all="ignore"):
        expected = eval(expression, IN_NUMPY | {"np": np, "a": a, "b": b})
    in_lanes = numba.njit(eval(f"lambda a, b: {expression}", vars(arithmetic) | {"np": np}))

    @numba.njit
    def kernel(lanes, a, b, out):
        store(in_lanes(load(lanes, a, 0), load(lanes, b, 0)), out, 0)

    found = np.empty_like(expected)
    kernel(width(len(a)), a, b, found)
    np.testing.assert_array_equal(found, expected)


def test_a_total_takes_every_part_of_a_vector():
    kernel = numba.njit(lambda lanes, x: arithmetic.total(load(lanes, x, 1)))
    assert kernel(width(24), np.arange(30, dtype=np.int32)) == sum(range(1, 25))
