import pytest
from playwright.sync_api import expect
from support.exports import HOSTILE, against_main, exported, router, saying

import ai_eval
from ai_eval import Case, Suite, scorer
from ai_eval.integrity.privacy import as_private

CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const light = (...colours) => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (each) =>
    (each ? [...behind(each.parentElement), getComputedStyle(each).backgroundColor] : []);
  const written = [...document.body.querySelectorAll("*")].filter(
    (each) => each.checkVisibility() && [...each.childNodes].some((node) => node.data?.trim()));
  return Math.min(...written.map((each) => {
    const ratio = light(getComputedStyle(each).color) / light(...behind(each));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture
def show(browser, library, tmp_path):
    """Opens a run's page. It must ask for nothing but itself, and log no error or breach of its policy."""
    pages, requests, complaints = [], [], []

    def show(run, **options):
        file = tmp_path / "page.html"
        file.write_bytes(exported(run, "html"))
        pages.append(page := browser.new_page(offline=True, **options))
        page.on("request", lambda request: request.url == file.as_uri() or requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.goto(file.as_uri())
        return page

    show.complaints = complaints
    yield show
    for page in pages:
        page.close()
    assert requests == complaints == []


@pytest.fixture
def run(library):
    return against_main(router(wrong=[4, 7], cases=11), router(name="other"), main=router(wrong=[2, 7]))


def names(page):
    return page.locator(".case .name b").all_inner_texts()


@pytest.mark.slow
def test_the_verdict_the_table_and_the_worst_case_come_first(show, run):
    page = show(run)
    assert page.title() == "AI eval: 1 case broke in router"
    expect(page.get_by_role("heading", level=1)).to_have_text("1 case broke in router")
    first = page.get_by_role("row").nth(1)
    expect(first).to_contain_text("81.8%")
    expect(first.get_by_role("img", name="fails")).to_be_visible()
    assert names(page)[:3] == ["label 4", "label 7", "label 2"]
    assert len(names(page)) == 21
    expect(page.locator(".case[open] del")).to_have_text("- queue 4")
    expect(page.locator(".case[open] ins")).to_have_text("+ general")


@pytest.mark.slow
def test_the_chart_is_drawn_to_scale(show):
    run = against_main(router(wrong=[1, 2, 3], cases=20), main=router(cases=20))
    page = show(run)

    def share(shape, edge=0.5):
        box = page.locator(f"svg .{shape}").evaluate(
            "each => each.getBBox().x + each.getBBox().width * " + str(edge)
        )
        return box / page.locator(f"svg:has(.{shape})").bounding_box()["width"]

    reach = float(page.locator(".axis span").last.inner_text()) / 100
    assert [share("bar", 1), share("needs"), share("was")] == pytest.approx([0.85, 0.8, 1], abs=0.005)
    drawn = [
        (each - 0.5) * 2 * reach for each in (share("point"), share("interval", 0), share("interval", 1))
    ]
    assert drawn == pytest.approx([-0.15, *run.suites[0].metrics[0].change.interval], abs=0.005)


@pytest.mark.slow
def test_the_filters_combine_and_work_by_keyboard(show, run):
    page = show(run)
    press = page.keyboard.press
    press("/")
    page.keyboard.type("GENERAL")
    assert names(page) == ["label 4", "label 7"]
    for key in ("Tab", "Tab", "Tab", "Space"):
        press(key)
    expect(page.get_by_role("button", pressed=True)).to_have_text("already failing 1")
    expect(page.get_by_role("status")).to_have_text("1 of 21 cases, worst first")
    for _ in range(4):
        press("Tab")
    press("Enter")
    expect(page.locator(".case[open]")).to_contain_text("got general")
    page.get_by_label("Suite").select_option("other")
    expect(page.get_by_role("status")).to_have_text("No case matches.")
    page.get_by_role("searchbox").clear()
    page.get_by_role("button", pressed=True).click()
    assert len(names(page)) == 10


@pytest.mark.slow
def test_every_trial_is_shown_and_no_grade_is_rounded_up_to_its_threshold(show, project, library):
    project.write("ai-eval.toml", "[gate]\nrecheck = false")  # or the near miss gets more rounds
    suite = Suite(
        name="s",
        task=lambda input, trial: f"answer {trial.attempt % 2}",
        dataset=[Case(input=1)],
        evaluators=[scorer("k", lambda output: 0.7999 if output == "answer 0" else 0.8)],
    )
    page = show(ai_eval.run(suite, repeats=3))
    expect(page.locator(".body .grade")).to_have_text(["0.8", "0.7999", "0.8"])
    expect(page.locator(".block", has_text="Output of trials 1, 3").locator("pre")).to_have_text("answer 1")


@pytest.mark.slow
def test_foreign_text_stays_text_even_without_the_policy(show):
    text = " ".join(HOSTILE)
    for run in (saying(text), *(saying(each, 0.5) for each in HOSTILE[1:4])):
        page = show(run, bypass_csp=True)
        page.locator(".case:not([open]) summary").click()
        expect(page.locator(".body")).to_have_count(2)
        assert page.evaluate("window.attacked") is None
        assert page.locator("img, a:not(.skip)").count() == 0
        assert page.locator("script").count() == 2
        assert run.suites[0].cases[0].input[:40] in page.locator(".case").last.inner_text()


@pytest.mark.slow
def test_variants_stand_side_by_side_and_no_tag_of_ours_shows_as_text(show):
    cases = [Case(input="a", expected="ab")]
    page = show(
        ai_eval.run(Suite(name="s", task=lambda x, end: x + end, dataset=cases, matrix={"end": ["b", "c"]}))
    )
    expect(page.get_by_role("table")).to_have_count(2)
    assert "<" not in page.locator(".report").text_content()


@pytest.mark.slow
def test_the_policy_stops_a_script_that_is_not_ours(show, run, tmp_path):
    page = show(run)
    file = tmp_path / "page.html"
    file.write_text(file.read_text().replace("<main>", "<main><script>window.attacked = 1</script>"))
    page.reload()
    assert page.evaluate("window.attacked") is None
    assert "Content Security Policy" in show.complaints.pop()


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.slow
def test_it_is_legible_on_a_phone(show, scheme):
    wide = router(name="x" * 200, raising=[1])
    run = against_main(router(wrong=[4, 7]), wide, main=router(wrong=[7]))
    page = show(run, color_scheme=scheme, viewport={"width": 340, "height": 700})
    page.locator(".case:not([open]) summary").first.click()
    expect(page.locator(".body")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert page.evaluate(CONTRAST) >= 4.5
    background = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(background) < 128) == (scheme == "dark")


@pytest.mark.slow
def test_ten_thousand_cases_are_drawn_a_screenful_at_a_time(show):
    page = show(ai_eval.run(router(wrong=[9_998], cases=10_000)))
    assert page.evaluate("document.querySelectorAll('*').length") < 2_000
    assert names(page)[0] == "label 9998"
    page.get_by_role("button", name="Show 100 more of 9,900").press("Enter")
    expect(page.locator(".case summary").nth(100)).to_be_focused()
    page.get_by_role("searchbox").fill("queue 9999")
    assert names(page) == ["label 9999"]
    expect(page.locator(".more")).to_be_hidden()


@pytest.mark.slow
def test_without_scripts_the_report_and_chart_remain(show, run):
    page = show(run, java_script_enabled=False)
    for part in (page.get_by_role("table"), page.locator(".chart"), page.get_by_text("needs JavaScript")):
        expect(part).to_be_visible()


def test_a_private_run_has_no_text_in_the_file(run):
    html = exported(as_private(run), "html")
    assert b'"id":"c4"' in html
    assert not [word for word in (b"queue", b"general", b"label 4") if word in html]
