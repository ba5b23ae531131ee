"""Outputs that are images: how they are graded, stored and shown to a judge."""

import base64
import io
import json
import sqlite3

import numpy
import pytest
from PIL import Image
from skimage.metrics import structural_similarity

from ai_eval import Case, Run, Suite, run
from ai_eval.evaluators import image_similarity

pytestmark = pytest.mark.slow


def noise(seed, size=(32, 32)):
    return Image.fromarray(numpy.random.default_rng(seed).integers(0, 256, (*size, 3), dtype="uint8"))


def png(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def graded(tmp_path, output, reference, **options):
    reference.save(tmp_path / "reference.png")
    evaluator = image_similarity(str(tmp_path / "reference.png"), **options)
    return run(Suite("s", [Case("x")], task=lambda input: output, evaluators=[evaluator])).suites[0].trials[0]


def test_the_grade_is_scikit_images(library, tmp_path):
    near = Image.blend(noise(1), noise(2), 0.3)
    expected = structural_similarity(numpy.asarray(near), numpy.asarray(noise(1)), channel_axis=2)
    for output in (near, png(near)):
        assert graded(tmp_path, output, noise(1)).scores[0].grade == pytest.approx(expected, abs=1e-5)


def test_sizes_modes_and_transparency(library, tmp_path):
    grey = Image.new("L", (2, 1), 100)
    for same in (grey.convert("CMYK"), grey.resize((50, 50)), Image.new("I;16", (2, 1), 100 * 257)):
        assert graded(tmp_path, same, grey).scores[0].grade > 0.99
    white_logo = Image.new("RGBA", (32, 32), "white")
    white_logo.putalpha(noise(1).convert("L"))
    assert graded(tmp_path, Image.new("RGBA", (32, 32)), white_logo).scores[0].grade < 0.1


@pytest.mark.parametrize("negate", [False, True])
def test_what_cannot_be_compared_fails(library, tmp_path, negate):
    bomb = png(Image.new("1", (7000, 7000)))
    for output, reason in ((b"<svg/>", "no image"), (png(noise(1))[:99], "not a whole"), (bomb, "limit")):
        (grade,) = graded(tmp_path, output, noise(1), negate=negate).scores
        assert (grade.grade, grade.error) == (0, False)
        assert reason in grade.comment


MODULE = """
from pathlib import Path
from ai_eval import Case, Suite
from ai_eval.evaluators import image_similarity

def draw(input, workdir):
    data = Path("drawn.png").read_bytes()
    (workdir / "out.png").write_bytes(data)
    return {"bytes": data, "name": "out.png", "path": workdir / "out.png"}[input]

cases = [Case(form, id=form, expected="reference.png") for form in ("bytes", "name", "path")]
suite = Suite("s", cases, task=draw, repeats=2, evaluators=[image_similarity()])
"""


def test_an_image_is_stored_once_through_shards_the_database_and_a_regrade(project):
    for name in ("drawn.png", "reference.png"):
        project.write(name, png(noise(1)))
    project.write("s.eval.py", MODULE.encode())
    encoded = base64.b64encode(png(noise(1)))
    for shard in "12":
        project.cli("--all", "--shard", f"{shard}/2", "--json", f"{shard}.json")
    assert project.cli("merge", "1.json", "2.json", "--json", "merged.json").code == 0
    assert project.cli("--all").code == 0
    assert project.cli("regrade", "latest", "--json", "again.json").code == 0
    assert project.cli("verify", "again.json").code == 0
    for name in ("merged.json", "again.json"):
        assert (project.root / name).read_bytes().count(encoded) == 1
        assert {trial.image_at() for trial in Run.load(project.root / name).suites[0].trials} == {
            png(noise(1))
        }
    database = sqlite3.connect(project.root / ".ai-eval/runs.db")
    counts = database.execute("SELECT sum(instr(document, ?) > 0) FROM trials GROUP BY run", (encoded,))
    assert set(counts) == {(1,)}
    database.close()

    project.write("reference.png", png(noise(2)))
    project.cli("--all", "--baseline", "again.json", "--json", "edited.json")
    edits = json.loads((project.root / "edited.json").read_text())["edits"]
    assert [edit["kind"] for edit in edits] == ["expected_changed"]


def test_a_private_run_has_no_image(library, tmp_path):
    from ai_eval.integrity.privacy import as_private

    result = run(Suite("s", [Case("x")], task=lambda input: noise(1), evaluators=[lambda output: True]))
    assert "iVBOR" in json.dumps(result.to_dict())
    assert "iVBOR" not in json.dumps(as_private(result).to_dict())
