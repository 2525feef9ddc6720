import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import irolib
from irolib.datasets import simulated_hospitals
from irolib.tabular import IROClassifier, IRORegressor, operator_report
from irolib.tabular._report.verdict import Wording, decide, new_domains_verdict

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ODD_NAMES = ["<b>x</b>", "$5_a$", "=1+1", '"{{ 7*7 }}"']


def report_on(X, y, site, estimator=None, **options):
    model = (estimator or IRORegressor(steps=25)).fit(X, y, domains=site)
    return operator_report(model, X, y, domains=site, **{"folds": 2} | options)


def slopes(values, rows=60, seed=0):
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(len(values)), rows)
    X = rng.normal(size=(len(site), 2))
    return X, np.array(values)[site] * X[:, 0] + X[:, 1] + rng.normal(size=len(X)), site


@pytest.fixture(scope="module")
def four():
    X, y, site = slopes([0, 0, 0, 3])
    return X, pd.Series(y, name="<i>y</i>"), np.array(ODD_NAMES)[site]


@pytest.fixture(scope="module")
def report(four):
    return report_on(*four, noun="<u>wards</u>", folds=4)


@pytest.mark.parametrize("alike", [False, True])
def test_the_verdict_on_the_simulated_hospitals(alike):
    X = simulated_hospitals(alike=alike)
    y, site = X.pop("stay_days"), X.pop("hospital")
    report = report_on(X, y, site)
    assert report.finding == ("no difference" if alike else "matters")
    assert ("λ makes no real difference on this data" in report.verdict) == alike
    assert report.price.index.tolist() == pytest.approx([*np.arange(11) / 12, 1])


@pytest.mark.parametrize("seed", range(2))
def test_noise_in_small_identical_domains_is_not_a_gain(seed):
    assert report_on(*slopes([1] * 8, rows=12, seed=seed)).finding == "no difference"


def test_a_domain_that_is_only_noisier_cannot_be_helped():
    X, y, site = slopes([1] * 4, rows=150)
    y += 3 * (site == 0) * np.random.default_rng(1).normal(size=len(y))
    assert report_on(X, y, site).finding == "no difference"


@pytest.mark.parametrize(("last", "finding"), [(3, "no difference"), (-2, "matters")])
def test_the_verdict_for_a_classifier(last, finding):
    X, y, site = slopes([3, 3, 3, last], rows=120)
    report = report_on(X, y > 0, site, IROClassifier(steps=25))
    assert report.finding == finding
    assert f"Worst accuracy <b>{report.accuracy[0].min():.0%}" in report.to_html()


def test_the_numbers_agree_with_cvar_and_with_each_other(report):
    price, risks = report.price, report.by_domain.to_numpy().T
    levels = price.index.to_numpy()
    for column, values in {
        "mean": risks.mean(axis=1),
        "worst": risks.max(axis=1),
        "cvar": irolib.cvar(risks, levels).numpy(),
        "cost": risks.mean(axis=1) - risks[0].mean(),
        "gain": irolib.cvar(risks[0], levels).numpy() - price["cvar"].to_numpy(),
    }.items():
        assert price[column].to_numpy() == pytest.approx(values)
    # By hand: the slope goes from 0.75 to 1.5, and the noise adds 1.
    assert price["worst"].iloc[[0, -1]].tolist() == pytest.approx(
        [6.06, 3.25], rel=0.25
    )


def test_the_pooled_curve_is_least_squares_on_the_other_domains(report, four):
    X, y, site = four
    risks = []
    for held in (site == name for name in ODD_NAMES):
        line = LinearRegression().fit(X[~held], y[~held])
        risks.append(((line.predict(X[held]) - y[held]) ** 2).mean())
    curves = report.held_out
    expected = irolib.cvar(risks, curves.index.to_numpy()).numpy()
    assert curves["pooled"].to_numpy() == pytest.approx(expected)
    for name in ("iro", "pooled", "gain"):
        assert curves[name].between(curves[f"{name}_low"], curves[f"{name}_high"]).all()
    assert "too few" in report.verdict


def test_the_page_is_self_contained_and_keeps_names_as_text(report, tmp_path):
    report.save_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    names = {unescape(name) for name in re.findall("<bdi>([^<]*)</bdi>", page)}
    assert names == set(ODD_NAMES)
    assert not any(tag in page for tag in ("<b>x", "<i>y", "<u>wards"))
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}


def test_two_domains_weighed_by_size():
    X, y, site = slopes([0, 3], rows=[180, 20])
    report = report_on(X, y, site, IRORegressor(domain_weights="size", steps=25))
    assert report.price["mean"].to_numpy() == pytest.approx(
        [0.9, 0.1] @ report.by_domain
    )
    assert report.held_out.empty and "only two" in report.verdict
    assert "% of the rows" in report.to_html()


def test_many_domains_with_nothing_to_learn():
    X, _, site = slopes([0] * 70, rows=3)
    report = report_on(X, np.sin(site), site, IRORegressor(steps=5))
    assert "Do not rely on this model" in report.verdict
    assert "only the 50 worst" in report.to_html() and len(report.price) <= 21


def test_a_class_that_one_domain_alone_holds():
    X, y, site = slopes([1] * 3, rows=20)
    y = np.where(y > 0, "high", "low")
    y[0] = "rare"
    report = report_on(X, y, site, IROClassifier(steps=3), folds=3)
    assert np.isfinite(report.held_out.to_numpy()).all()


@pytest.mark.parametrize(
    ("cvar", "se", "finding"),
    [(0.5, 0.1, "matters"), (0.5, 0.3, "unclear"), (0.97, 0.001, "no difference")],
)
def test_a_gain_must_be_both_large_and_sure(cvar, se, finding):
    gain = [0, 1 - cvar]
    columns = {"cvar": [0.4, cvar], "gain": gain, "relief": gain, "relief_se": [0, se]}
    say = Wording(12, "sites", False, False, 1)
    assert decide(pd.DataFrame(columns, [0.0, 1.0]), say) == (finding, 1)


@pytest.mark.parametrize(
    ("gain", "words"),
    [(0.5, "helped"), (-0.5, "did harm"), (0.1, "chance"), (0.01, "little difference")],
)
def test_the_words_for_new_domains(gain, words):
    row = {"pooled": 1, "iro": 1 - gain, "gain": gain}
    row |= {"gain_low": gain - 0.2, "gain_high": gain + 0.2}
    say = Wording(12, "sites", False, False, 1)
    assert words in new_domains_verdict(pd.DataFrame(row, [0.75]), say)


def test_what_cannot_be_reported_on(four):
    X, y, site = four
    with pytest.raises(ValueError, match="at least two"):
        operator_report(IRORegressor().fit(X, y), X, y, domains=site)
    with pytest.raises(TypeError, match="For a Pipeline"):
        operator_report(make_pipeline(IRORegressor()), X, y, domains=site)
