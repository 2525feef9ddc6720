"""λ in words, and the questionnaire against simulated operators."""

import json

import numpy as np
import pytest
from bs4 import BeautifulSoup

import irolib
from irolib.tabular._choosing.choosing import ANSWERS, TOLERANCE, describe_level
from irolib.tabular._choosing.questionnaire import LETTERS, Questionnaire
from irolib.viz.view import WIDGET

SIZES = [2, 3, 12, 42, 1000]
NOUN = "<b>x</b> $5_a$ ${number} 'q' \"r\" &amp;"


@pytest.mark.parametrize(
    ("lam", "d", "words"),
    [
        (0.75, 12, "the mean of the worst 3 of 12 wards"),
        (np.float32(2 / 3), 12, "the mean of the worst 4 of 12 wards"),
        (0, 12, "the mean of all 12 wards"),
        (0, 2, "the mean of both wards"),
        (1e-4, 12, "about the mean of all 12 wards"),
        (
            0.85,
            12,
            "the mean of the worst 1.8 of 12 wards (1 in full and 0.8 of the next)",
        ),
        (0.667, 12, "about the mean of the worst 4 of 12 wards"),
        (11 / 12, 12, "the worst of 12 wards"),
        (0.95, 12, "the worst of 12 wards"),
        (1, 12, "the worst of 12 wards"),
        (0.99, 1000, "the mean of the worst 10 of 1,000 wards"),
        (0.5, 1, "the risk of the only domain"),
    ],
)
def test_a_level_in_words(lam, d, words):
    assert describe_level(lam, d, "wards") == words


def test_bad_arguments_are_named():
    for lam in (-0.1, 1.5, np.nan):
        with pytest.raises(ValueError, match="lam"):
            describe_level(lam, 12)
    for d in (0, 2.5):
        with pytest.raises(ValueError, match="n_domains"):
            describe_level(0.5, d)
        with pytest.raises(ValueError, match="n_domains"):
            Questionnaire(d)
    with pytest.raises(ValueError, match="no preference"):
        Questionnaire(12).answer("C")


def choice(question, lam, tolerance=0.0):
    a, b = irolib.cvar(np.stack(question), lam).tolist()
    if abs(a - b) <= tolerance + 1e-9:
        return "no preference"
    return "A" if a < b else "B"


def interview(d, operator):
    """Let operator(number, question) answer; return the result and its length."""
    quiz, asked = Questionnaire(d), 0
    while not quiz.done:
        asked += 1
        quiz.answer(operator(asked, quiz.question))
    assert asked <= 7
    return quiz, asked


def levels(d):
    return [*np.linspace(0, 1, 21), *irolib.level_grid(d, 9).tolist()]


@pytest.mark.parametrize("tolerance", [0, TOLERANCE - 0.01])
@pytest.mark.parametrize("d", SIZES)
def test_the_interval_holds_the_operators_level(d, tolerance):
    for lam in levels(d):
        quiz, _ = interview(d, lambda _, q, lam=lam: choice(q, lam, tolerance))
        low, high = quiz.interval
        assert low - 1e-9 <= lam <= high + 1e-9
        assert low <= quiz.lam <= high
        assert describe_level(quiz.lam, d) in quiz.summary()
        # Every level from 1 - 1/d on means the same, so that stretch cannot shrink.
        tied = any(answer == ANSWERS[2] for _, answer in quiz._interview.asked)
        assert min(high, 1 - 1 / d) - low < (0.16 if tied else 0.07)


def test_the_worst_of_many_is_told_from_the_worst_few():
    quiz, _ = interview(1000, lambda _, q: choice(q, 1))
    assert quiz.interval[0] > 0.998


def test_one_domain_needs_no_questions():
    quiz = Questionnaire(1)
    assert (quiz.done, quiz.question, quiz.interval) == (True, None, (0, 1))
    assert "nothing to ask" in quiz.summary()
    assert "nothing to ask" in quiz._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize("d", SIZES)
@pytest.mark.parametrize("answer", ANSWERS)
def test_pressing_one_button_fits_no_level(d, answer):
    quiz, _ = interview(d, lambda *_: answer)
    assert (quiz.consistent, quiz.interval, quiz.lam) == (False, None, None)
    assert quiz.summary().startswith("No λ fits")


@pytest.mark.parametrize("d", SIZES)
@pytest.mark.parametrize(("early", "late"), [(0, 1), (1, 0)])
def test_a_change_of_mind_fits_no_level(d, early, late):
    quiz, asked = interview(d, lambda n, q: choice(q, early if n <= 5 else late))
    assert not quiz.consistent
    cautious, relaxed = (asked, 5) if late else (5, asked)
    assert f"answer {cautious} is more cautious than answer {relaxed}" in quiz.summary()


@pytest.mark.parametrize("slip", range(1, 8))
def test_one_slip_is_caught_or_does_little_harm(slip):
    for lam in np.linspace(0, 11 / 12, 23):

        def operator(number, question, lam=lam):
            return choice(question[::-1] if number == slip else question, lam)

        quiz, _ = interview(12, operator)
        if quiz.consistent:
            assert quiz.interval[0] - 0.22 < lam < quiz.interval[1] + 0.22


@pytest.mark.parametrize("d", [2, 12])
def test_random_answers_are_judged_as_a_search_over_levels_would(d):
    random, grid = np.random.default_rng(0), np.linspace(0, 1, 2001)
    verdicts = set()
    for _ in range(60):
        quiz, fits = Questionnaire(d), np.ones(len(grid), dtype=bool)
        while not quiz.done:
            gap = np.subtract(*(irolib.cvar(r, grid).numpy() for r in quiz.question))
            answer = random.choice(ANSWERS, p=[0.45, 0.45, 0.1])
            fits &= {"A": gap < 0, "B": gap > 0}.get(answer, abs(gap) <= TOLERANCE)
            quiz.answer(answer)
        verdicts.add(quiz.consistent)
        assert quiz.consistent == fits.any()
        if quiz.consistent:
            assert quiz.interval == pytest.approx(grid[fits][[0, -1]], abs=1e-3)
    assert verdicts == {True, False}


def test_undo_and_restart():
    quiz, _ = interview(12, lambda *_: "A")
    with pytest.raises(ValueError, match="no question left"):
        quiz.answer("A")
    quiz.undo()
    assert (quiz.consistent, quiz.done, quiz.lam) == (True, False, None)
    quiz.restart()
    quiz.undo()
    assert quiz.interval == (0, 1)
    np.testing.assert_equal(quiz.question, Questionnaire(12).question)


def test_a_figure_and_its_own_questionnaire_follow_each_other():
    quiz, other, by_code = (Questionnaire(12) for _ in range(3))
    figure, _ = quiz._figure(), other._figure()
    figure.answers = "AB"  # as the browser would
    by_code.answer("a")
    by_code.answer("B")
    assert quiz.interval == by_code.interval != other.interval == (0, 1)
    assert by_code._figure().answers == "AB"
    quiz.undo()
    quiz.answer("no preference")
    assert figure.answers == "A="
    quiz.restart()
    assert figure.answers == ""


def test_the_page_without_a_kernel_holds_what_python_would_say():
    quiz = Questionnaire(12, NOUN)
    html = BeautifulSoup(quiz._repr_mimebundle_()["text/html"], "html.parser")
    tree, route = json.loads(html.div["data-values"])["_fixed"], ""
    assert tree["noun"] == NOUN
    while not quiz.done:
        quiz.answer(answer := choice(quiz.question, 0.6))
        route += LETTERS[answer]
        page = tree["pages"][tree["routes"][route]]
        assert page["words"] == quiz.summary()
        assert page["interval"] == pytest.approx(quiz.interval, abs=1e-4)
        assert (page["profiles"] is None) == quiz.done


def test_a_stored_notebook_gets_no_dead_widget(monkeypatch):
    monkeypatch.delenv("IROLIB_STATIC", raising=False)
    assert WIDGET in Questionnaire(3)._repr_mimebundle_()
    monkeypatch.setenv("IROLIB_STATIC", "1")
    assert set(Questionnaire(3)._repr_mimebundle_()) == {"text/html", "text/plain"}
