"""What the first release offered still works. The JSON files were written by its code.

Its saved table models are in tests/tabular/saved.
"""

import json
import re
import subprocess
import sys
from functools import reduce
from importlib import import_module
from inspect import Parameter, signature
from pathlib import Path

import pytest
import torch

import irolib

HERE = Path(__file__).parent
NAMES = json.loads((HERE / "names.json").read_text("utf-8"))
STATES = json.loads((HERE / "state_dicts.json").read_text("utf-8"))
MARKS = {
    Parameter.KEYWORD_ONLY: "key ",
    Parameter.VAR_POSITIONAL: "*",
    Parameter.VAR_KEYWORD: "**",
}


def written(parameter):
    default = "" if parameter.default is Parameter.empty else f"={parameter.default!r}"
    mark = MARKS.get(parameter.kind, "")
    return re.sub(r" at 0x\w+", "", f"{mark}{parameter.name}{default}")


@pytest.mark.parametrize("name", NAMES)
def test_a_name_takes_the_same_arguments(name):
    module, path = name.split(":")
    found = reduce(getattr, path.split("."), import_module(module))
    if NAMES[name] is None:
        return  # a constant or a property: finding it was the test
    now = list(map(written, signature(found).parameters.values()))
    ordered = [old for old in NAMES[name] if not old.startswith(("key ", "*"))]
    assert now[: len(ordered)] == ordered
    assert set(NAMES[name]) <= set(now)
    assert all("=" in new or "*" in new for new in set(now) - set(NAMES[name]))


@pytest.mark.parametrize(
    ("module", "words"),
    [
        (
            "experiments",
            "--methods --seeds --preset --out --jobs --cluster --device --cache "
            "synthetic bike cmnist cmnist_shift cmnist_conv cmnist_shift_conv",
        ),
        ("experiments.cmnist_tuning", "NAME"),
        ("benchmark", "--only loop digits torchjd growth tables waits"),
    ],
)
def test_a_command_takes_the_same_flags(module, words):
    command = [sys.executable, "-m", f"irolib.{module}", "--help"]
    shown = subprocess.check_output(command, text=True)
    assert set(words.split()) <= set(re.findall(r"[\w-]+", shown))


@pytest.mark.parametrize(
    "model",
    [
        irolib.HyperLinear(2, 5, knots=3),
        irolib.FiLMMLP(2, 5, hidden=(3, 2), knots=3),
        irolib.IgnoreLevel(torch.nn.Linear(2, 1)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_state_dict_loads_and_predicts_the_same(model):
    saved = STATES[type(model).__name__]
    model.load_state_dict({k: torch.tensor(v) for k, v in saved["state"].items()})
    found = irolib.predict(model, [[1.0, -2.0], [0.5, 3.0]], [0, 0.3, 1])
    expected = torch.tensor(saved["predictions"])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
