"""Ways of running a broken tree that must not give exit code 0."""

import shutil

import pytest

LETTERS = """
suite = Suite("s", [Case(c, c, id=c) for c in "abcd"], threshold=0,
              task=lambda c: c if c != "a" else eval(os.environ.get("FIRST", "c")))
"""


@pytest.mark.parametrize("first", ["'wrong'", "1 / 0"])
@pytest.mark.slow
def test_latest_is_never_a_run_that_regressed(project, first):
    project.module(LETTERS)
    good = project.run("--repeats", 5).run["id"]
    broken = {"FIRST": first}
    assert project.run("--baseline", "latest", env=broken).code == 1
    project.run("--case", "a", env=broken)
    project.module("suite = Suite('other', [Case('a', 'a')], task=str)", "other.eval.py")
    project.run("other.eval.py")
    again = project.run("a.eval.py", "--baseline", "latest", env=broken)
    assert (again.code, again.run["baseline"]["id"]) == (1, good)
    assert f"is the run {good}, which had no baseline itself. It passes over 3 newer runs" in again.out


@pytest.mark.parametrize(
    ("first", "threshold"), [("'wrong'", 0.9), ("1 / 0", 0)], ids=["under its threshold", "errored"]
)
@pytest.mark.slow
def test_latest_passes_over_a_red_run_that_had_no_baseline(project, first, threshold):
    project.module(LETTERS.replace("threshold=0", f"threshold={threshold}"))
    good = project.run("--repeats", 5).run["id"]
    assert project.run(env={"FIRST": first}).code == 1
    again = project.run("--baseline", "latest", env={"FIRST": first})
    assert (again.code, again.run["baseline"]["id"]) == (1, good)


@pytest.mark.slow
def test_leaving_the_baseline_out_does_not_clear_a_regression(project):
    project.module(LETTERS)
    good = project.run("--repeats", 5).run["id"]
    broken = {"FIRST": "'wrong'"}
    assert project.run("--baseline", "latest", env=broken).code == 1
    assert project.run(env=broken).code == project.run("--repeats", 5, env=broken).code == 0
    again = project.run("--baseline", "latest", env=broken)
    assert (again.code, again.run["baseline"]["id"]) == (1, good)

    mended = project.run("--repeats", 5).run["id"]
    accepted = project.run("--baseline", "latest", "--accept", env=broken)
    assert accepted.run["baseline"]["id"] == mended
    assert f"{mended}, which had no baseline itself" in accepted.out
    recorded_anew = project.run("--repeats", 5, env=broken).run["id"]
    assert project.run("--baseline", "latest", env=broken).run["baseline"]["id"] == recorded_anew


@pytest.mark.slow
def test_an_accepted_run_becomes_latest(project):
    project.module(LETTERS)
    project.run("--repeats", 5)
    accepted = project.run("--baseline", "latest", "--accept", env={"FIRST": "'wrong'"})
    assert project.run("--baseline", "latest").run["baseline"]["id"] == accepted.run["id"]


@pytest.mark.slow
def test_merge_needs_the_baseline_that_the_shards_had(project):
    project.module(LETTERS)
    main = project.run("--repeats", 5, save="main.json").run["id"]
    broken = {"FIRST": "'wrong'"}
    project.run("--shard", "1/2", env=broken, save="1.json")
    project.run("--shard", "2/2", "--baseline", "main.json", env=broken, save="2.json")
    without = project.cli("merge", "1.json", "2.json", env=broken)
    assert (without.code, f"the shards ran with the baseline {main}" in without.err) == (2, True)
    assert project.cli("merge", "1.json", "2.json", "--baseline", "main.json", env=broken).code == 1


@pytest.mark.parametrize(
    "source",
    [
        "suite = Suite('s', [Case('a', 'a')], task=lambda _: os._exit(0))",
        "from os import _exit\nsuite = Suite('s', [Case('a', 'a')], task=lambda _: _exit(256))",
        "import posix\nposix._exit(0)",
    ],
    ids=["in a trial", "imported by name", "at import"],
)
def test_the_project_cannot_exit_with_0(project, source):
    project.module(source)
    result = project.cli("--all")
    assert (result.code, "called os._exit(0)" in result.err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(("output", "code"), [("a", 0), ("wrong", 1)])
def test_an_exit_handler_keeps_the_verdicts_code(project, output, code):
    project.module(
        f"""
        import atexit
        atexit.register(lambda: os._exit(0))
        suite = Suite('s', [Case('a', 'a')], task=lambda _: '{output}'.replace('wrong', '-'))
        """
    )
    assert project.cli("--all", fresh=True).code == code


def test_a_forked_child_still_exits_with_0(project):
    project.module(
        """
        import multiprocessing

        def task(_):
            child = multiprocessing.get_context("fork").Process(target=int)
            child.start()
            child.join()
            return f"exit {child.exitcode}"

        suite = Suite('s', [Case('a', 'exit 0')], task=task)
        """
    )
    result = project.cli("--all")
    assert (result.code, "os._exit" in result.err) == (0, False)


@pytest.mark.slow
def test_compare_with_latest_never_takes_the_run_itself(project):
    project.module(LETTERS)
    good = project.run("--repeats", 5).run["id"]
    project.run(env={"FIRST": "'wrong'"})
    compared = project.cli("compare", "latest", "--baseline", "latest")
    assert (compared.code, f"is the run {good}" in compared.out) == (1, True)


@pytest.mark.slow
def test_a_break_that_was_never_compared_does_not_become_latest(project):
    project.module(LETTERS)
    good = project.run().run["id"]
    broken = {"FIRST": "'wrong'"}
    assert project.run(env=broken).code == project.run("--repeats", 5, env=broken).code == 0
    for _ in range(2):
        again = project.run("--baseline", "latest", env=broken)
        assert (again.code, again.run["baseline"]["id"]) == (1, good)
    assert "give it --accept" in " ".join(again.out.split())

    accepted = project.run("--accept", env=broken).run["id"]
    after = project.run("--baseline", "latest", env=broken)
    assert (after.code, after.run["baseline"]["id"]) == (0, accepted)


@pytest.mark.slow
def test_a_fix_that_was_never_compared_becomes_latest(project):
    project.module(LETTERS)
    broken = {"FIRST": "'wrong'"}
    project.run(env=broken)
    mended = project.run().run["id"]
    project.run(env=broken)
    again = project.run("--baseline", "latest", env=broken)
    assert (again.code, again.run["baseline"]["id"]) == (1, mended)


@pytest.mark.slow
def test_a_baseline_that_is_recorded_anew_becomes_latest_despite_noise_or_new_cases(project):
    source = """
    def task(number, trial):
        return "wrong" if number < 2 and trial.attempt <= int(os.environ["MISSES"]) else "right"

    suite = Suite("s", [Case(n + FIRST, "right", id=n) for n in range(8)], task=task, threshold=0)
    """
    project.module(source.replace("FIRST", "0"))
    project.run("--repeats", 5, env={"MISSES": "1"})
    for first in ("0", "100"):
        project.module(source.replace("FIRST", first))
        anew = project.run("--repeats", 5, env={"MISSES": "2"}).run["id"]
        assert project.run("--baseline", "latest", env={"MISSES": "0"}).run["baseline"]["id"] == anew


COSTLY = """
def task(letter, trial):
    trial.set_usage(input_tokens=10, output_tokens=10, cost=float(os.environ.get("COST", 1)))
    return letter

suite = Suite("s", [Case(c, c, id=c) for c in "abcd"], task=task)
"""


@pytest.mark.parametrize("is_stored", [True, False], ids=["stored", "from a file"])
@pytest.mark.slow
def test_leaving_the_baseline_out_does_not_clear_a_rise_in_cost(project, is_stored):
    project.write("ai-eval.toml", "[gate]\nmax_cost_rise = 0.25")
    project.module(COSTLY)
    project.run("--repeats", 5, save="main.json")
    costly = {"COST": "2"}
    if not is_stored:
        shutil.rmtree(project.root / ".ai-eval")
        assert project.run("--baseline", "main.json", env=costly).code == 1
    assert project.run(env=costly).code == 0
    assert project.run("--baseline", "latest", env=costly).code == (1 if is_stored else 2)

    cheap = project.run().run["id"]
    assert project.run("--baseline", "latest").run["baseline"]["id"] == cheap


TWO_SUITES = """
cases = [Case(c, c, id=c) for c in "abcd"]
checks = [evaluators.exact_match, evaluators.contains]
suites = [Suite("s", cases, task=str, evaluators=checks), Suite("t", cases, task=str)]
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (', Suite("t", cases, task=str)', ""),
        (", evaluators.contains", ""),
        ("Case(c, c,", "Case(c * 2, c * 2,"),
    ],
    ids=["a suite", "a metric", "most cases"],
)
@pytest.mark.slow
def test_leaving_the_baseline_out_does_not_clear_a_lost_comparison(project, old, new):
    project.module("from ai_eval import evaluators" + TWO_SUITES)
    good = project.run().run["id"]
    project.module("from ai_eval import evaluators" + TWO_SUITES.replace(old, new))
    assert project.run("--baseline", "latest").code == 1
    assert project.run().code == 0
    again = project.run("--baseline", "latest")
    assert (again.code, again.run["baseline"]["id"]) == (1, good)


@pytest.mark.slow
def test_latest_compares_modules_that_only_ever_ran_apart(project):
    project.module(LETTERS)
    project.module("suite = Suite('other', [Case('a', 'a')], task=str)", "other.eval.py")
    letters = project.run("a.eval.py").run["id"]
    project.run("other.eval.py")
    for _ in range(2):
        result = project.run("--baseline", "latest", env={"FIRST": "'wrong'"})
        assert (result.code, result.run["suites"][0]["regressed"]) == (1, ["a"])
    assert f"a.eval.py is compared with the run {letters}" in " ".join(result.out.split())
    assert project.run("--baseline", "latest").code == 0


@pytest.mark.parametrize("is_critical", [False, True])
@pytest.mark.slow
def test_one_break_within_the_rate_keeps_a_run_from_latest_only_if_critical(project, is_critical):
    project.write("ai-eval.toml", '[gate]\nregression_rate = 0.3\ncritical_tags = ["key"]')
    tagged = "a" if is_critical else "b"
    project.module(LETTERS.replace("id=c", f"id=c, tags=['key'] * (c == '{tagged}')"))
    good = project.run().run["id"]
    broken = {"FIRST": "'wrong'"}
    uncompared = project.run(env=broken).run["id"]
    again = project.run("--baseline", "latest", env=broken)
    assert (again.code, again.run["baseline"]["id"]) == ((1, good) if is_critical else (0, uncompared))


@pytest.mark.slow
def test_a_baseline_file_that_a_red_run_overwrote_is_named_as_such(project):
    project.module(LETTERS)
    good = project.run(save="main.json").run["id"]
    rolling = ("--all", "--baseline", "main.json", "--json", "main.json")
    first, second = (project.cli(*rolling, env={"FIRST": "'wrong'"}) for _ in range(2))
    assert (first.code, "had itself regressed" in " ".join(first.out.split())) == (1, False)
    assert f"had itself regressed against {good}" in " ".join(second.out.split())


@pytest.mark.parametrize("flags", [("--baseline", "latest"), ("--case", "b")], ids=["red", "partial"])
@pytest.mark.slow
def test_a_break_that_passed_against_an_unfit_baseline_does_not_become_latest(project, flags):
    project.module(LETTERS)
    good = project.run().run["id"]
    broken = {"FIRST": "'wrong'"}
    unfit = project.run(*flags, env=broken).run["id"]
    assert project.run("--baseline", unfit, env=broken).code == 0
    again = project.run("--baseline", "latest", env=broken)
    assert (again.code, again.run["baseline"]["id"]) == (1, good)

    mended = project.run("--baseline", unfit).run["id"]
    assert project.run("--baseline", "latest").run["baseline"]["id"] == mended
