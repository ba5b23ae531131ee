"""Ways of running a broken tree that must not give exit code 0."""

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
