"""Images in the dashboard."""

import re

import pytest
from PIL import Image

from ai_eval import Case, Suite, run
from ai_eval.evaluators import contains


@pytest.mark.slow
def test_it_serves_images_and_no_other_file(dashboard):
    def made(colour, **options):
        def task(input, workdir, trial):
            (workdir / "page.svg").write_text("<svg/>")
            trial.step(files=True)
            Image.new("RGB", (8, 8), colour).save(workdir / f"{colour}.png")
            return f"{colour}.png"

        return run(Suite("s", [Case("x")], task=task, evaluators=[contains("teal")]), **options)

    result = made("red", baseline=made("teal"))
    dashboard.upload(result)
    trial = result.suites[0].trials[0]
    links = re.findall(r'<img src="(/runs/[^"]+)"', dashboard.page(f"/runs/{result.id}"))
    before, here = (dashboard.request("GET", link) for link in links)
    assert before.headers["content-type"] == "image/png"
    assert before.content != here.content == trial.image_at()
    _, svg = trial.checkpoints[0].files["page.svg"]
    assert dashboard.request("GET", f"/runs/{result.id}/images/{svg}").status_code == 404


def test_a_stored_suite_cannot_name_a_reference_image(dashboard):
    suite = "{name: s, model: m, cases: [{input: x}], evaluators: [{method: image_similarity, value: a.png}]}"
    refusal = dashboard.refusal("/suites", 422, file_name="a.eval.yaml", text=suite)
    assert "can't use the method" in refusal
