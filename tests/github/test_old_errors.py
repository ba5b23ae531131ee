"""A main on which one case errors is still a baseline, and blocks no pull request."""

import pytest
from support.github.job import project, run_job

pytestmark = pytest.mark.slow

CRASHING = """
import uuid

def answer(question):
    number = int(question.split()[-1])
    if number in {crashing}:
        raise OSError(f"request {{uuid.uuid4()}} failed")
    return f"It is {{2 * number}}."
"""


@pytest.mark.parametrize("private", ["false", "true"])
def test_only_a_new_error_is_red(world, private):
    world.commit(project() | {"doubler.py": CRASHING.format(crashing=[0])})
    main = run_job(world, world.on_branch(), private=private)
    assert (main.result, main.outputs["artifact-name"]) == ((1, "error"), "ai-eval-baseline")

    number = world.open_pull({"notes.txt": "harmless"})
    assert run_job(world, world.on_pull(number), private=private).result == (0, "pass")
    assert "1 case already failing on main" in world.comments(number)[0]

    pushed = world.push_to_pull(number, {"doubler.py": CRASHING.format(crashing=[0, 1])})
    assert run_job(world, pushed, private=private).result == (1, "error")
