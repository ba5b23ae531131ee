"""`--against REV`, and that the base is really the base."""

import json
import os
import signal
import threading

import pytest
from support import wait_until
from support.drift import CASES, app, breaking, drift, files, module
from support.github.world import git

from ai_eval import Run
from ai_eval.util.spill import KEPT_BYTES

pytestmark = pytest.mark.slow


def test_it_compares_uncommitted_edits_and_measures_a_base_once(repository, server):
    repository.commit(files(**{"ai-eval.toml": ""}))
    repository.write({"app.py": breaking(3)})
    before = repository.state()
    first = repository.run("--against", "main")
    assert (first.code, first.suite["regressed"]) == (1, ["n3"])
    assert f"the baseline measured ({5 * CASES} model calls" in first.markdown
    assert repository.state() == before

    repository.write({"app.py": app()})
    calls = len(server.requests)
    second = repository.run("--against", "main")
    assert second.code == 0 and len(server.requests) - calls == CASES
    assert "edits" not in second.run
    assert second.run["baseline"]["id"] == first.run["baseline"]["id"]

    drift(server, 5)
    assert repository.run("--against", "main").suite["drifted"] == ["n5"], "a kept run may be out of date"
    assert "measuring_baseline" in repository.run("--against", "main", MODEL="other").run
    repository.commit({})
    assert "measuring_baseline" in repository.run("s.eval.yaml", "--against", "main", "--case", "n1").run


def test_it_refuses_what_it_cannot_compare(repository, server):
    def refusal(*arguments):
        result = repository.run("--against", *arguments)
        assert result.code == 2
        return " ".join(result.err.split())

    repository.commit(files(**{"app.py": app("1 / 0")}))
    repository.write({"app.py": app()})
    assert "knows no commit 'mian'" in refusal("mian")
    assert "takes no --baseline" in refusal("main", "--baseline", "latest")
    assert "most trials of `s` errored" in refusal("main")
    repository.write({"requirements.txt": "openai\n"})
    assert "`requirements.txt` changed" in refusal("main")
    repository.commit({"ai-eval.toml": f"[recording]\nlive = ['{server.origin}']\n"})
    assert "endpoint under test" in refusal("main")
    assert server.requests == []


def test_the_base_gets_the_keys_in_an_ignored_env_file(repository):
    repository.commit(files(**{"app.py": app("open('.env').read() and ask(question)")}))
    repository.write({".env": "KEY=1\n"})
    assert repository.run("--against", "main").code == 0


def test_a_shallow_clone_fetches_the_base_elsewhere(repository):
    base = repository.commit(files())
    repository.commit({"app.py": breaking(3)})
    git(repository.top, "config", "uploadpack.allowAnySHA1InWant", "true")
    git(repository.outside, "clone", "--quiet", "--depth=1", repository.top.as_uri(), "shallow")
    repository.top = repository.project.root = repository.outside / "shallow"
    before = repository.state()
    assert repository.run("--against", base).suite["regressed"] == ["n3"]
    assert repository.state() == before


FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {file!r}) if name == "lib" else None
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("way", ["PYTHONPATH", "pythonpath", "path file", "finder", "copy"])
def test_the_base_never_imports_the_working_tree(repository, way):
    folder = repository.project.root / "code"
    site = repository.outside / "site-packages"
    site.mkdir()
    env = {"PYTHONPATH": str(folder if way == "PYTHONPATH" else site)}
    config = f"pythonpath = [{str(folder)!r}]\n" if way == "pythonpath" else ""
    if way == "path file":
        (site / "lib.pth").write_text(f"{folder}\n")
        (site / "sitecustomize.py").write_text(f"import site; site.addsitedir({str(site)!r})")
    elif way == "finder":
        (site / "sitecustomize.py").write_text(FINDER.format(file=str(folder / "lib.py")))
    elif way == "copy":
        (site / "lib.py").write_text(breaking(3))
        (site / "lib-1.dist-info").mkdir()
        (site / "lib-1.dist-info/RECORD").write_text("lib.py,,\n")
        (site / "lib-1.dist-info/direct_url.json").write_text(json.dumps({"url": repository.top.as_uri()}))
    repository.commit({"ai-eval.toml": config, "s.eval.yaml": module("lib:answer"), "code/lib.py": app()})
    repository.write({"code/lib.py": breaking(3)})
    result = repository.run("--against", "main", **env)
    if way == "copy":
        assert result.code == 2 and "a file of the working tree" in " ".join(result.err.split())
    else:
        assert result.code == 1 and result.suite["regressed"] == ["n3"], result.err


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    state = os.popen(f"ps -o stat= -p {pid}").read().strip()  # It is empty if the process has just gone.
    return bool(state) and "Z" not in state


@pytest.mark.parametrize(
    ("number", "measuring"),
    [(signal.SIGINT, True), (signal.SIGTERM, True), (signal.SIGTERM, False), (signal.SIGKILL, False)],
)
def test_nothing_is_left_after_a_signal(repository, server, number, measuring):
    pid_file = repository.outside / "pid"
    waits_on_base = f"""
if not os.path.exists('ignored.mark'):
    open({str(pid_file)!r}, 'w').write(str(os.getpid()))
    answer = lambda question: ask('wait')
"""
    repository.write({"ignored.mark": ""})
    repository.start_with(files(**{"app.py": app() + waits_on_base}))
    repository.write({"app.py": breaking(3)})
    waiting, released = threading.Event(), threading.Event()

    def answer(request):
        if "wait" in str(request):
            waiting.set()
            released.wait(180)
        return "ok"

    server.answer = answer
    before = repository.state()
    flags = ["--against", "main"] if measuring else ["--baseline", repository.outside / "baseline.json"]
    with repository.project.start("--all", *flags, env=repository.env) as process:
        try:
            assert waiting.wait(60)
            process.send_signal(number)
            process.communicate(timeout=30)
            if number == signal.SIGKILL:
                wait_until(lambda: not any(repository.temporary.iterdir()))
                # The janitor has sent its signal by now, but a process takes a moment to die.
                wait_until(lambda: not is_running(int(pid_file.read_text())))
            else:
                assert process.returncode == 130
            assert repository.state() == before
            assert not is_running(int(pid_file.read_text()))
        finally:
            released.set()
            process.kill()


def test_outputs_too_large_for_memory_come_whole_from_the_base(repository, server):
    long = 'ask(question) + question + " é🙂\\n" * 30_000'
    repository.commit(files(**{"app.py": app(long), "ai-eval.toml": ""}))
    result = repository.run("--against", "main")
    (kept,) = repository.project.root.glob(".ai-eval/bases/*.json")
    on_base = {trial.output for trial in Run.load(kept).suites[0].trials}
    assert on_base == {trial["output"] for trial in result.trials}
    assert len(on_base) * len(min(on_base).encode()) * 5 > KEPT_BYTES
