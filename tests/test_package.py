"""irolib as a user installs it: away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.package

ROOT = Path(__file__).parents[1]
USE = """
import sys
import irolib
from irolib.experiments import load_results, run

assert irolib.__file__.startswith(sys.argv[1]), irolib.__file__
for name, settings in [("synthetic", {"n_domains": 10}), ("cmnist", {})]:
    fresh = run(name, ["erm"], [0], settings=settings)
    assert list(fresh.columns) == list(load_results(name).columns)
assert fresh.query("env == 0")["accuracy"].min() > 0.7

extras = {"matplotlib", "ipywidgets", "sklearn"}
assert not extras & set(sys.modules), "an experiment needs an optional package"
"""


def python(*arguments, **options):
    subprocess.run([sys.executable, *arguments], check=True, **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_on_its_bundled_data(source, tmp_path):
    clone, site = tmp_path / "clone", tmp_path / "site"
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, clone)
        (requirement,) = tmp_path.glob("irolib-*.whl")
    python("-m", "pip", "install", "--no-deps", "--target", site, requirement)

    def files(package):
        found = (path for path in package.rglob("*") if "__pycache__" not in path.parts)
        return {path.relative_to(package) for path in found}

    assert files(site / "irolib") == files(clone / "irolib")
    (notice,) = site.glob("irolib-*.dist-info/licenses/**/mnist14.md")
    text = " ".join(notice.read_text("utf-8").split())
    assert "Yann LeCun, Corinna Cortes and Christopher J. C. Burges" in text
    assert "https://creativecommons.org/licenses/by-sa/3.0/" in text
    elsewhere = {"PYTHONPATH": str(site), "IROLIB_DATA": str(tmp_path / "empty")}
    python("-c", USE, site, cwd=tmp_path, env=os.environ | elsewhere)
