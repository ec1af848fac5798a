import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snnaudit.checkpoints import load_model
from snnaudit.checkpoints.answers import Answers, spelled
from snnaudit.errors import SnnauditError
from tests.checkpoints.helpers import LOOP, card

CARD = 'target = "shape"\nclasses = ["a", "b", "c"]\n[input]\nsize = 8\nmean = 0\nstd = 1\n'


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "version 2 card needs a newer"),
        ({"timesteps": 0}, "'timesteps'"),
        ({"timesteps": True}, "cannot be true or false"),
        ({"timesteps": 10**6}, "less than or equal to 1000"),
        ({"time_steps": 4}, "did you mean 'timesteps'"),
        ({"classes": ["a"]}, "at least 2"),
        ({"classes": ["a", " A", "b"]}, "names 'a' twice"),
        ({"positive": "d"}, "not among 'classes'"),
        ({"expected_accuracy": 81}, "less than or equal to 1"),
        ({"input": {"size": [8, 8, 3]}}, r"a side or \[height, width\]"),
        ({"input": {"mean": [0.5, 0.5]}}, "mean has 2 values"),
        ({"input": {"mean": [0.5] * 3, "channels": "gray"}}, "gray takes 1"),
        ({"input": {"mean": 127.5}}, "divide mean and std by 255"),
        ({"input": {"std": [1, 0, 1]}}, "greater than 0"),
        ({"input": {"mean": float("nan")}}, "finite"),
        ({"input": {"shorter_side": 4}}, "smaller than the size"),
        ({"forward": "loop"}, "'forward'"),
        ({"neurons": {"LIF": {"decay": 0.5}}}, "'neurons.LIF.threshold' is missing"),
    ],
)
def test_a_bad_card_is_refused_by_key(changes, cause):
    with pytest.raises(SnnauditError, match=cause):
        Answers("model.pt", card(**changes))


def test_the_positive_class_may_be_in_another_letter_case():
    assert Answers("model.pt", card(positive="B")).card().positive_class == "b"


def test_spellings_that_mean_the_same():
    loose = card(classes=[0, 1], positive=0, trained_on="fairface", input={"channels": "Grey"})
    answers = Answers("model.pt", loose)
    found = answers.card()
    assert (found.classes, found.positive, found.trained_on) == (("0", "1"), "0", ("fairface",))
    assert found.input.shape == (1, 8, 8)
    assert Answers("model.pt", card(forward={"output": "1"}))["forward.output"] == 1


@pytest.mark.parametrize(
    ("model", "beside"),
    [("a.pt", "a.toml"), ("a.pt", "a.pt.toml"), ("a.pth.tar", "a.toml"), ("a", "a.toml")],
)
def test_the_card_is_found_beside_the_model(model, beside, net, saved, tmp_path):
    (tmp_path / beside).write_text(CARD)
    assert load_model(saved(net.state_dict(), model), source=LOOP).card.target == "shape"


@given(
    st.recursive(st.text() | st.integers() | st.floats(allow_nan=False) | st.booleans(), st.lists)
)
def test_drafted_values_read_back_as_themselves(value):
    assert tomllib.loads(f"key = {spelled(value)}") == {"key": value}
