import pytest

from ai_eval import Case, Suite, chat, command, http
from ai_eval.loading.project import open_project
from ai_eval.planning.context import Overrides, PlanningContext
from ai_eval.planning.planner import Planner
from ai_eval.subjects.registry import SUBJECT_KINDS


class Runnable:
    async def ainvoke(self, input):
        return input


def subject_digest(folder, overrides, **fields):
    project = open_project(folder, {})
    planner = Planner(PlanningContext(project, {}, project.masker({}), overrides, live=False))
    planner.add(Suite("s", [Case("a", "a")], **fields))
    return planner.finish()[0].subject_digest


@pytest.mark.parametrize("kind", SUBJECT_KINDS.values(), ids=list(SUBJECT_KINDS))
def test_a_kind_has_a_schema_for_exactly_its_own_keys(kind):
    assert set(kind.schema()) == {kind.key, *kind.option_keys}


@pytest.mark.parametrize(
    ("fields", "released_digest"),
    [
        ({"task": chat("m", prompt="{input}", seed=1)}, "b3a49f9df2cc"),
        ({"task": str.upper}, "b4f8574e7063"),
        ({"runnable": Runnable()}, "35d6cbd33ccf"),
        ({"task": http("http://127.0.0.1:1")}, "530b7e023128"),
        ({"task": command(["cat"])}, "3f9f3a9930f5"),
    ],
)
def test_each_kind_has_the_digest_that_stored_runs_hold(tmp_path, fields, released_digest):
    assert subject_digest(tmp_path, Overrides(), **fields) == released_digest


def test_controls_have_the_digest_that_stored_runs_hold(tmp_path):
    controls = [
        {"name": "a", "expect": "pass", "output": "a"},
        {"name": "b", "expect": "fail", "files": {"f": "x"}},
    ]
    assert (
        subject_digest(tmp_path, Overrides(controls=True), task=str.upper, controls=controls)
        == "4566a256fba0"
    )
