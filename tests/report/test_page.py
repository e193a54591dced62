"""The page in headless Chromium, opened from a file."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from gensim_clinical import Report, Result

MARKUP = "</script><script>window.ran=1</script><!--<img src=x onerror='window.ran=1'>$x\u2028"
ROWS = [
    ("ICD9CM/428.0", "Congestive heart failure", "Heart", 90, [3, 1, 0, 0]),
    ("ICD9CM/425.4", "Cardiomyopathy", "Heart", 80, [3, 2, 0, 0]),
    ("ICD9CM/386.00", "Ménière's disease", "Ear", 70, [0, 1, 4, 0]),
    ("ICD9CM/428", "Heart failure", "Heart", 60, [1, 3, 1, 0]),
    ("ICD9CM/042", "HIV disease", "Infection", 10, [3, 1, 0, 0]),
]
SCORES = Result(
    {"recall": 0.8, "coverage": 0.9},
    intervals={"recall": (0.75, 0.85)},
    baselines={"svd": Result({"recall": 0.875, "coverage": 0.5})},
)
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=CHROMIUM_FLAGS, chromium_sandbox=not is_root
        )


@pytest.fixture
def open_html(browser, tmp_path):
    """Return a function that opens HTML, which must cause no error, log entry or request."""
    page, errors, file = browser.new_page(), [], tmp_path / "report.html"
    page.on("pageerror", errors.append)
    page.on("console", errors.append)
    page.on("request", lambda request: request.url == file.as_uri() or errors.append(request))

    def open_html(html):
        file.write_text(html, "utf-8")
        page.goto(file.as_uri())
        return page

    yield open_html
    page.close()
    assert not errors


@pytest.fixture
def page(open_html, create_code_model):
    return open_html(Report(create_code_model(*ROWS), [SCORES]).html)


def hover_point(page, row):
    expect(page.locator("#map[data-drawn]")).to_be_visible()
    box, (x, y) = (
        page.locator("#map").bounding_box(),
        page.evaluate(f"explorer.map.getPixel({row})"),
    )
    page.mouse.move(box["x"] + x, box["y"] + y)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("4280", ["Congestive"]),
        ("icd9cm/425.4", ["Cardiomyopathy"]),
        ("MENIERES", ["Ménière's"]),
        ("fail heart", ["Congestive", "428 Heart"]),
        ("428", ["428 Heart", "Congestive"]),
    ],
)
def test_search_ranks_matches(page, query, expected):
    page.fill("#search", query)
    expect(page.locator("#panel li")).to_have_count(len(expected))
    expect(page.locator("#panel li")).to_contain_text(expected)


@pytest.mark.parametrize("query", ["HIV", "042", "(*["])
def test_search_without_matches_shows_a_message(page, query):
    page.fill("#search", query)
    expect(page.locator("#panel")).to_contain_text("No code matches")
    expect(page.locator("#summary")).to_contain_text("1 seen in fewer than 11 patients")


def test_hover_shows_a_tooltip_and_click_lists_neighbours(page):
    hover_point(page, 1)
    expect(page.get_by_role("tooltip")).to_have_text("425.4 CardiomyopathyHeart")
    page.mouse.down()
    page.mouse.up()
    # 11 / sqrt(13 * 10), 9 / sqrt(13 * 11), 2 / sqrt(13 * 17)
    cosines = ["0.965", "0.753", "0.135"]
    expect(page.locator("#neighbours .item-value")).to_have_text(cosines)
    expect(page.get_by_role("tooltip")).to_be_hidden()


def test_keyboard_searches_navigates_and_zooms(page):
    page.keyboard.type("/cardio")
    page.keyboard.press("Enter")
    expect(page.locator("#panel h3")).to_have_text("425.4 Cardiomyopathy")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#panel h3:focus")).to_have_text("428.0 Congestive heart failure")
    assert page.evaluate("explorer.map.selectedRow") == 0
    page.keyboard.press("Escape")
    expect(page.locator("#panel li")).to_have_text(["Heart3", "Ear1"])
    page.locator("#map").press("+")
    expect(page.locator("#map")).not_to_have_attribute("data-drawn", "4")
    page.keyboard.press("0")
    expect(page.locator("#map")).to_have_attribute("data-drawn", "4")


def test_group_members_are_listed_and_highlighted(page):
    page.locator("#panel").get_by_text("Heart").click()
    expect(page.locator("#panel li")).to_have_count(3)
    page.mouse.move(0, 0)
    assert page.evaluate("explorer.map.highlightedRows") == [0, 1, 3]


def test_scores_are_ranked_by_the_chosen_metric(page):
    rows = page.locator("#scores tr")
    expect(rows).to_have_text(["svd0.875", "this model0.8000.750 to 0.850"])
    page.get_by_role("button", name="coverage").click()
    expect(rows).to_have_text(["this model0.900", "svd0.500"])


def test_loss_curves_skip_epochs_without_a_value(page):
    expect(page.locator("#losses g.training circle")).to_have_count(3)
    expect(page.locator("#losses g.validation title")).to_contain_text(["2: 2.500", "3: 2.250"])


def test_coordinate_cards_filter_and_select_keys(page):
    expect(page.locator("#cards article")).to_have_count(4)
    expect(page.locator("#cards article").last).to_contain_text("Zero in every code")
    page.fill("#card-search", "meniere")
    expect(page.locator("#cards h3")).to_contain_text(["Coordinate 1", "Coordinate 2"])
    page.locator("#cards").get_by_text("Ménière's").first.click()
    expect(page.locator("#panel h3")).to_contain_text("386.00")


def test_markup_stays_text_everywhere(open_html, create_code_model):
    model = create_code_model((MARKUP + "key", MARKUP, MARKUP, 99, [1, 0, 0, 9]), *ROWS)
    model.epoch_losses = {MARKUP + "loss": [1.0]}
    scores = {MARKUP: 1.0}
    result = Result(scores, details={MARKUP: MARKUP}, baselines={MARKUP: Result(scores)})
    page = open_html(Report(model, {MARKUP: result}, title=MARKUP).html)
    hover_point(page, 0)
    assert MARKUP in page.get_by_role("tooltip").text_content()
    page.fill("#search", "</script><script>")
    page.keyboard.press("Enter")
    for selector in "h1", "#panel h3", "#panel .tag", "#scores h3", "dd", "#losses h3", "#cards":
        assert MARKUP in page.locator(selector).text_content()
    assert page.evaluate("[window.ran, document.scripts.length, document.images.length]") == [
        None,
        2,
        0,
    ]


def test_empty_sections_show_placeholders(open_html, create_code_model):
    page = open_html(Report(create_code_model(*ROWS).wv, min_patients=1000).html)
    expect(page.locator(".placeholder")).to_contain_text(
        ["every code was left out", "No scores", "No loss"]
    )


def test_a_narrow_window_needs_no_horizontal_scrolling(open_html, create_code_model):
    page = open_html(
        Report(
            create_code_model(("x" * 200, "y" * 200, "z" * 200, 99, [1] * 4), *ROWS), SCORES
        ).html
    )
    page.set_viewport_size({"width": 320, "height": 640})
    page.fill("#search", "yyy")
    page.keyboard.press("Enter")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.locator("#map").bounding_box()["height"] > 300


def test_the_page_works_inside_a_notebook(open_html, create_code_model):
    frame = open_html(Report(create_code_model(*ROWS))._repr_html_()).frame_locator("iframe")
    frame.locator("#search").fill("meniere")
    expect(frame.locator("#panel li")).to_have_text(["386.00 Ménière's disease"])


def test_learning_curves_and_calibration_are_drawn_for_each_model(open_html, create_code_model):
    bins = {
        "calibration_predicted": [0.1, 0.4, 0.8],
        "calibration_observed": [0.2, 0.3, 0.7],
        "calibration_patients": [40, 30, 10],
    }
    baselines = {MARKUP: Result({"auc": 0.7}, details=bins)}
    metrics = {"auc": 0.8, "auc@128": 0.75, "auc@16": 0.6}
    result = Result(metrics, intervals={"auc": (0.7, 0.9)}, details=bins, baselines=baselines)
    page = open_html(Report(create_code_model(*ROWS), result).html)
    titles = page.locator(".learning-curves title").all_text_contents()
    assert [title.rpartition(", ")[2] for title in titles] == [
        *("16 labels: 0.700", "128 labels: 0.700", "all labels: 0.700"),
        *("16 labels: 0.600", "128 labels: 0.750", "all labels: 0.800"),
    ]
    expect(page.locator(".calibration circle")).to_have_count(4)
    expect(page.locator(".calibration title").last).to_have_text(
        "this model: predicted 0.4, observed 0.3, 30 patients"
    )
    expect(page.locator(".calibration .help")).to_contain_text("Left out: 2 bins")
    assert MARKUP in page.locator(".legend").text_content()
