"""Images in reports, and what a judge is sent."""

import base64
import io
import json

import pytest
from support.exports import render_html

from ai_eval import Case, Suite, llm_judge, run, scorer
from ai_eval.core.blobs import MAX_BLOB_BYTES
from ai_eval.integrity.privacy import as_private
from ai_eval.report.markdown import render_markdown
from ai_eval.util.images import image_as_data_url, image_bytes

pytestmark = pytest.mark.usefixtures("library")


def drawing(width):
    from PIL import Image

    return Image.new("RGB", (width, 80), "teal" if width == 120 else "tomato")


def suite_of(width):
    def is_wide(output):
        return output.width == 120

    given = {
        "file": image_bytes(drawing(30)),
        "inline": {"type": "image_url", "image_url": {"url": image_as_data_url(drawing(40))}},
        "linked": {"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/linked.png"}},
    }
    cases = [Case(given, id="a"), Case(given, id="b")]
    return Suite("s", cases, task=lambda input: drawing(width), evaluators=[is_wide])


def test_a_page_shows_the_cases_images_and_the_output_beside_the_baselines(browser, tmp_path):
    result = run(suite_of(70), baseline=run(suite_of(120)))
    comment = render_markdown(result)
    assert "[image " in comment and "iVBOR" not in comment
    html = render_html(result)
    assert html.count("iVBOR") == 4
    assert json.dumps(result.to_dict()).count("iVBOR") == 2 + 2 * len(result.suites[0].cases)
    assert "iVBOR" not in render_html(as_private(result))
    (tmp_path / "page.html").write_text(html)
    page = browser.new_page()
    page.goto((tmp_path / "page.html").as_uri())
    images = page.locator(".images img")
    images.last.wait_for()
    assert images.evaluate_all(WIDTHS) == [30, 40, 120, 70]
    page.close()


WIDTHS = "images => Promise.all(images.map(image => image.decode().then(() => image.naturalWidth)))"


@pytest.mark.slow
def test_the_room_for_the_images_in_cases_goes_to_the_worst_cases():
    def photo(width):
        return image_bytes(drawing(width)) + b"0" * (MAX_BLOB_BYTES // 2)

    cases = [Case(photo(30), "right", id="passes"), Case(photo(40), "other", id="fails")]
    html = render_html(run(Suite("s", cases, task=lambda input: "right")))
    assert [image_as_data_url(photo(width))[:200] in html for width in (30, 40)] == [False, True]
    assert html.count("Left out, to keep this file small") == 1


def test_an_image_that_holds_a_secret_is_masked_and_not_drawn(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-in-an-image-0123456789")
    case = Case(image_bytes(drawing(30)) + b" sk-in-an-image-0123456789", "right")
    stored = json.dumps(run(Suite("s", [case], task=lambda input: "right")).to_dict())
    assert "iVBOR" not in stored and "sk-in-an-image" not in stored


@pytest.mark.slow
@pytest.mark.parametrize("form", ["pillow", "file"])
def test_a_judge_gets_an_image(server, monkeypatch, form):
    file = io.BytesIO()
    drawing(120).save(file, "PNG")
    sent = []

    def answer(request):
        sent.append(json.dumps(request["messages"]))
        return json.dumps({"score": True, "reasoning": "Fine."})

    def task(input, workdir):
        drawing(120).save(workdir / "out.png")
        return drawing(120) if form == "pillow" else workdir / "out.png"

    server.answer = answer
    monkeypatch.setenv("OPENAI_API_KEY", "stand-in")
    judge = llm_judge("teal", rubric="It is teal.", model="m", endpoint=server.url)
    assert run(Suite("s", [Case("a")], task=task, evaluators=[judge])).verdict == "pass"
    (messages,) = sent
    assert f'"url": "data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"' in messages


def test_another_image_under_the_same_name_is_not_called_the_same_output():
    def saving(width):
        def task(input, workdir, trial):
            drawing(width).save(workdir / "out.png")
            trial.step(files=True)
            return "out.png"

        return Suite(
            "s",
            [Case("a")],
            task=task,
            evaluators=[scorer("wide", lambda output, workdir: (workdir / output).read_bytes()[19] == 120)],
        )

    comment = render_markdown(run(saving(70), baseline=run(saving(120))))
    assert "- out.png [image " in comment and "+ out.png [image " in comment
    assert "1. (checkpoint)" in comment
