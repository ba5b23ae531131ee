"""`confirm_on_base` covers slices and critical cases."""

from collections import Counter

import pytest
from support import Says, last_text
from support.drift import app, breaking, drift, files

pytestmark = pytest.mark.slow


def tagged(gate):
    """Of 12 cases the first four are German. The rate keeps the whole suite from being red."""
    cases = "".join(
        f"  - {{id: n{n}, input: '{n}', expected: ok, tags: [{'de' if n < 4 else 'en'}, t{n}]}}\n"
        for n in range(12)
    )
    return files(**{"s.eval.yaml": f"name: s\ntask: app:answer\nthreshold: 0\ngate: {gate}\ncases:\n{cases}"})


def halve(server, *numbers):
    """From now on the model gets these cases wrong every other time."""
    asked = Counter()

    def answer(request):
        number = int(last_text(request))
        asked[number] += 1
        return Says("wrong" if number in numbers and asked[number] % 2 else "ok")

    server.answer = answer


HALVING = "calls = []\n" + app(
    "calls.append(question) or ask(question)[: -1 if int(question) in NUMBERS and calls.count(question) % 2 else None]"
)


def test_a_slice_that_drifted_passes_and_one_that_the_change_broke_does_not(repository, server):
    repository.start_with(tagged("{slice_by: [tags], regression_rate: 0.4, mean_drop: 0.35}"))
    for change_model in (drift, halve):
        change_model(server, 0, 1, 2, 3)
        result = repository.check()
        assert result.code == 0, result.out
        assert "tag `de` in `s` drifted" in result.markdown.splitlines()[0]

    drift(server)
    repository.write({"app.py": HALVING.replace("NUMBERS", "(0, 1, 2, 3)")})
    result = repository.check()
    assert (result.code, "tag `de` in `s` fell" in result.markdown.splitlines()[0]) == (1, True)
    assert result.suite["on_base"]["trials"]


def test_a_critical_case_that_drifted_passes_unless_the_change_makes_it_worse(repository, server):
    repository.start_with(tagged("{critical_tags: [t0], regression_rate: 0.4, mean_drop: 0.35}"))
    for change_model in (drift, halve):
        change_model(server, 0)
        result = repository.check()
        assert (result.code, result.suite["drifted"]) == (0, ["n0"]), result.out

    repository.write({"app.py": breaking(0)})
    assert repository.check().code == 1
    drift(server)
    repository.write({"app.py": HALVING.replace("NUMBERS", "(0,)")})
    assert repository.check().code == 1
