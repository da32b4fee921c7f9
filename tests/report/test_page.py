import shutil

import pytest

from easyedit_relation import RelationEditor
from easyedit_relation.report.intervals import interval
from tests.tiny import CASES, quick

MARKUP = "<img src=x onerror='document.title=1'></script>{{7*7}}"


def test_a_rate_has_wilsons_interval_and_a_mean_the_normal_one():
    def cases(metric, *values):
        return [{"after": {"scores": {metric: [value]}}} for value in values]

    wilson = interval(cases("success", *[1] * 8, 0, 0), "after", "success", 0.8)
    assert wilson == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert interval(cases("fluency", 1, 3), "after", "fluency", 2) == pytest.approx(
        (0.04, 3.96), abs=1e-3
    )
    assert interval(cases("success", 1), "after", "success", 1) is None


@pytest.fixture
def page():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


@pytest.fixture
def saved(model_folder, tmp_path):
    cases = [CASES[1], {**CASES[0], "subject": "Zed"}, {**CASES[0], "unrelated_prompts": [MARKUP]}]
    editor = RelationEditor(model_folder, hparams=quick("alphaedit", batch_size=1))
    editor.edit(cases, skip_invalid=True).cases[0]["status"] = "edited"
    editor.save(tmp_path)
    return tmp_path / "report.html"


def test_users_text_is_escaped(saved):
    assert "&lt;img src=x" in saved.read_text() and MARKUP[:6] + "rc=x" not in saved.read_text()


def test_the_page_stands_alone_lists_failures_first_and_can_be_searched(saved, page):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(saved.as_uri())
    assert page.locator(".status").all_text_contents() == ["failed", "skipped", "edited"]
    assert page.evaluate("document.querySelector('figure img').naturalWidth") > 0
    page.fill("#search", "BRILL vienna")
    assert page.locator(".case:not([hidden]) .status").all_text_contents() == ["edited"]
    assert MARKUP in page.locator(".case").first.text_content() and page.title().startswith(
        "alphaedit"
    )
    assert [url for url in requests if not url.startswith("data:")] == [
        saved.as_uri()
    ] and not errors
