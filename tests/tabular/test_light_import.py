import subprocess
import sys

WITHOUT_DRAWING = """
import sys
from irolib import tabular
from irolib.datasets import simulated_hospitals

X = simulated_hospitals()
y, site = X.pop("stay_days"), X.pop("hospital")
model = tabular.IRORegressor(steps=2).fit(X, y, domains=site)
assert tabular.operator_report(model, X, y, domains=site, folds=2).verdict
tabular.Questionnaire(12).answer("A")
print(sorted({"matplotlib", "ipywidgets", "anywidget"} & set(sys.modules)))
"""


def test_only_what_draws_loads_the_libraries_for_drawing():
    loaded = subprocess.check_output([sys.executable, "-c", WITHOUT_DRAWING], text=True)
    assert loaded.strip() == "[]"
