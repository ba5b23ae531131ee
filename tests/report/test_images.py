"""Images in reports, and what a judge is sent."""

import base64
import io
import json

import pytest
from support.exports import render_html

from ai_eval import Case, Suite, llm_judge, run, scorer
from ai_eval.report.markdown import render_markdown

pytestmark = pytest.mark.usefixtures("library")


def drawing(width):
    from PIL import Image

    return Image.new("RGB", (width, 80), "teal" if width == 120 else "tomato")


def suite_of(width):
    def is_wide(output):
        return output.width == 120

    return Suite("s", [Case("a"), Case("b")], task=lambda input: drawing(width), evaluators=[is_wide])


def test_a_page_shows_the_image_beside_the_baselines(browser, tmp_path):
    result = run(suite_of(70), baseline=run(suite_of(120)))
    comment = render_markdown(result)
    assert "[image " in comment and "iVBOR" not in comment
    html = render_html(result)
    assert html.count("iVBOR") == json.dumps(result.to_dict()).count("iVBOR") == 2
    (tmp_path / "page.html").write_text(html)
    page = browser.new_page()
    page.goto((tmp_path / "page.html").as_uri())
    images = page.locator(".images img")
    images.last.wait_for()
    assert images.evaluate_all(WIDTHS) == [120, 70]
    page.close()


WIDTHS = "images => Promise.all(images.map(image => image.decode().then(() => image.naturalWidth)))"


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
