"""Wrong answers fail. That the solutions pass is tested in their chapters' kernels."""

import numpy as np
import pytest
import torch

import irolib
from irolib.exercises import check
from irolib.exercises.checking import KEY


@pytest.mark.parametrize("exercise", KEY)
def test_each_part_is_judged_and_no_answer_is_given_away(exercise):
    assert repr(check(exercise)) == f"Exercise {exercise}: not tried."
    assert not check(exercise)
    for name, part in KEY[exercise].items():
        if "trial" in part:
            wrong = [lambda *_: 7.0, [[1, 1], [1, 1]], "text"]
        elif "within" in part:
            gap = 1.01 * part["within"] + 1e-6
            wrong = [
                np.add(part["value"], gap),
                np.add(part["value"], -gap),
                np.nan,
                "1",
            ]
        else:
            wrong = [
                c for c in part.get("choices", [True, False]) if c != part["value"]
            ]
        for answer in wrong:
            verdict = check(exercise, **{name: answer})
            assert not verdict and verdict.parts[name] not in ("right", "not tried")
        if "value" in part:
            assert check(exercise, **{name: part["value"]}).parts[name] == "right"


def test_answers_may_be_tensors_and_names_must_be_the_exercises():
    assert check("2.1", level=torch.tensor([0.5]), cvar=np.int64(6), unique=np.False_)
    assert not check("2.1", level=0.5, cvar=6)
    with pytest.raises(TypeError, match=r"asks for \['level'.*not 'lam'"):
        check("2.1", lam=0.5)
    with pytest.raises(ValueError, match="no exercise"):
        check("2.9")


def test_any_counterexample_will_do():
    assert check("2.2", quantile=[[3, 0], [0, 2]], variance=[[9, 9, 9], [0, 9, 9]])
    assert "every domain" in check("2.2", variance=[[0, 9], [4, 4]]).parts["variance"]


def whole_domains(risks, lam):
    return np.sort(risks)[::-1][: max(1, round(len(risks) * (1 - lam)))].mean()


def no_least_tail(risks, lam):
    k = len(risks) * (1 - lam)
    return float(np.clip(k - np.arange(len(risks)), 0, 1) @ np.sort(risks)[::-1]) / k


def unclipped(V):
    q = V[0] @ (V[0] - V[1]) / np.sum((V[0] - V[1]) ** 2)
    return [1 - q, q]


def even_q(model, data, levels, floor, eta, steps):
    sgd = torch.optim.SGD(model.parameters(), eta)
    irolib.fit(model, data, irolib.EvenGrid(len(levels)), steps=steps, optimizer=sgd)
    return model


@pytest.mark.parametrize(
    ("exercise", "function", "words"),
    [
        (
            "2.5",
            whole_domains,
            "risks=[1, 2, 3, 4], lam=0.4 it gives 3.5, which is too high",
        ),
        ("2.5", no_least_tail, "lam=1.0 it raises ZeroDivisionError"),
        ("2.5", lambda risks, lam: risks, "gives 4 numbers, and not 1"),
        ("2.5", lambda risks, lam: np.nan, "gives NaN"),
        ("2.5", 3.25, "the function itself"),
        (
            "4.5",
            lambda V: np.ones(len(V)) / len(V),
            "V=[[4, 1], [-1, 1]] it gives [0.5, 0.5]; more weight on row 1",
        ),
        ("4.5", unclipped, "V=[[1, 1], [2, 3]] it gives [1.6, -0.6], but"),
        (
            "5.3",
            lambda V: V.mean(axis=0),
            "V=[[4, 1], [-1, 1]] it gives [1.5, 1.0], which harms row 1",
        ),
        ("5.3", lambda V: 0 * V[0], "lies nearer"),
        ("5.4", even_q, "floor=0.0, eta=0.02, steps=1 a parameter ends"),
    ],
)
def test_a_faulty_function_is_told_the_input_that_fails(exercise, function, words):
    assert words in check(exercise, function=function).parts["function"]
