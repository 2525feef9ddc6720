import pytest

from irolib import cvar
from irolib.tabular import Questionnaire

pytestmark = pytest.mark.browser
NOUN = "</script><b>sites</b> & '$5_a$'"


def test_the_buttons_work_with_no_kernel(show):
    quiz = Questionnaire(12, NOUN)
    page = show(2 * quiz._repr_mimebundle_()["text/html"])
    first, second = page.locator(".iro-stage").all()
    for label in ("Prefer A", "Start again", "No preference", "Undo"):
        first.get_by_role("button", name=label).click()
    while not quiz.done:
        a, b = quiz.question
        quiz.answer(answer := "A" if cvar(a, 0.7) < cvar(b, 0.7) else "B")
        first.get_by_role("button", name=f"Prefer {answer}").click()
    assert quiz.summary() in first.inner_text() and NOUN in quiz.summary()
    assert first.get_by_role("button", name="Prefer A").is_disabled()
    assert "Question 1 of" in second.inner_text()
    assert page.outside == page.errors == []


def test_a_double_click_answers_once_and_a_changed_answer_drops_the_rest(show):
    page = show(Questionnaire(12)._repr_mimebundle_()["text/html"])
    page.get_by_role("button", name="Prefer A").dblclick()
    assert "Question 2 of" in page.get_by_role("status").inner_text()
    page.get_by_role("button", name="Prefer B").click()
    page.get_by_label("Answer 1").press("ArrowRight")
    (answer,) = page.locator(".iro-grip").all()
    assert answer.get_attribute("aria-valuetext") == "No preference"


@pytest.mark.parametrize(
    ("d", "words"), [(1, "nothing to ask"), (5000, "5,000 domains")]
)
def test_one_domain_or_thousands(show, d, words):
    page = show(Questionnaire(d)._repr_mimebundle_()["text/html"])
    assert words in page.get_by_role("status").inner_text()
    assert page.errors == []
