"""Images in the dashboard."""

import re

import pytest
from PIL import Image

from ai_eval import Case, Suite, run
from ai_eval.evaluators import contains
from ai_eval.util.images import image_as_data_url, image_bytes


@pytest.mark.slow
def test_it_serves_images_and_no_other_file(dashboard):
    given = image_bytes(Image.new("RGB", (8, 8), "blue"))

    def images_on(path):
        links = re.findall(r'<img src="([^"]+/images/[^"]+)"', dashboard.page(path))
        return links, [dashboard.request("GET", link) for link in links]

    def made(colour, **options):
        def task(input, workdir, trial):
            (workdir / "page.svg").write_text("<svg/>")
            trial.step(files=True)
            Image.new("RGB", (8, 8), colour).save(workdir / f"{colour}.png")
            return f"{colour}.png"

        return run(
            Suite("s", [Case({"like": image_as_data_url(given)})], task=task, evaluators=[contains("teal")]),
            **options,
        )

    baseline = made("teal")
    result = made("red", baseline=baseline)
    dashboard.upload(result)
    trial = result.suites[0].trials[0]
    _, (in_case, before, here) = images_on(f"/runs/{result.id}")
    assert in_case.content == given
    assert before.headers["content-type"] == "image/png"
    assert before.content != here.content == trial.image_at()
    _, svg = trial.checkpoints[0].files["page.svg"]
    assert dashboard.request("GET", f"/runs/{result.id}/images/{svg}").status_code == 404

    sides = f"a={dashboard.upload(baseline)}&b={result.id}"
    _, compared = images_on(f"/compare?{sides}")
    assert [each.content for each in compared] == [given, before.content, here.content]
    links, (in_case, left, right) = images_on(f"/vote?{sides}")
    assert in_case.content == given and {left.content, right.content} == {before.content, here.content}
    assert not [link for link in links if result.id in link or baseline.id in link]
    ballot = links[0].split("/")[2]
    assert dashboard.request("GET", f"/ballots/{ballot}/images/{svg}").status_code == 404
    named_left = dashboard.post(f"/ballots/{ballot}/vote", choice="left")["left"]["run"]
    assert (named_left == result.id) == (left.content == here.content)


@pytest.mark.slow
def test_a_stored_suite_cannot_name_a_reference_image(dashboard):
    suite = "{name: s, model: m, cases: [{input: x}], evaluators: [{method: image_similarity, value: a.png}]}"
    refusal = dashboard.refusal("/suites", 422, file_name="a.eval.yaml", text=suite)
    assert "can't use the method" in refusal
