import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

from irolib import tabular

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


def test_there_is_no_circle_of_imports():
    folder, imports = Path(tabular.__file__).parent, {}
    for path in folder.rglob("*.py"):
        parts = path.relative_to(folder.parents[1]).with_suffix("").parts
        imports[".".join(parts).removesuffix(".__init__")] = {
            module
            for node in ast.walk(ast.parse(path.read_text("utf-8")))
            if isinstance(node, ast.ImportFrom)
            for module in (
                node.module,
                *(f"{node.module}.{n.name}" for n in node.names),
            )
        }
    assert "irolib.tabular._report.page" in imports["irolib.tabular._report.reporting"]
    TopologicalSorter(imports).prepare()  # raises CycleError
