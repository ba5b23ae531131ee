"""A machine and a network that misbehave."""

import contextlib
import json
import resource
import shutil
import socket
import struct
import subprocess
import threading
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import COMMAND, clean_environment, completion

from ai_eval import Case, Run, Score, Suite, chat, run

BIG = 'suite = Suite("s", [Case(n, "x", id=n) for n in range(400)], task=lambda n: time.sleep(0.002) or "x" * 5000)'


@pytest.mark.slow
def test_a_disk_that_fills_midway_costs_the_history_and_not_the_verdict(project):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    project.module(BIG)
    result = project.cli("--all", preexec_fn=small_disk)
    assert (result.code, result.err.count("warning:"), "PASS" in result.out) == (0, 1, True)
    assert project.cli("runs").code == 0


@pytest.mark.slow
def test_a_file_that_does_not_fit_leaves_the_old_one_whole(project):
    project.module(BIG)
    project.write("run.json", "the old baseline")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))  # noqa: E731
    result = project.cli("--all", "--json", "run.json", preexec_fn=limit)
    assert (result.code, "run.json: can't be written" in result.err) == (2, True)
    assert (project.root / "run.json").read_text() == "the old baseline"


@pytest.mark.skipif(not shutil.which("unshare"), reason="root ignores permissions, so this needs a mount")
@pytest.mark.slow
def test_a_read_only_project_says_what_to_do_and_that_works(project, tmp_path_factory):
    project.module(BIG)

    def read_only(**env):
        script = 'mount --bind -o ro . "$PWD" && cd "$PWD" && exec "$@"'
        command = ["unshare", "-rm", "sh", "-c", script, "sh", *COMMAND, "--all"]
        return subprocess.run(
            command, cwd=project.root, env=clean_environment(**env), capture_output=True, text=True
        )

    refused = read_only()
    if refused.stderr.startswith(("unshare", "mount")):
        pytest.skip(refused.stderr)
    assert (refused.returncode, "Set EVAL_DATA_DIR" in refused.stderr) == (2, True)
    assert read_only(EVAL_DATA_DIR=str(tmp_path_factory.mktemp("data"))).returncode == 0


BODY = json.dumps(completion("ok")).encode()
HEAD = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(BODY)


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def drip(connection):
    for byte in HEAD + BODY:
        connection.sendall(bytes([byte]))
        time.sleep(0.2)


MISBEHAVIOUR = {
    "resets": reset,
    "cuts short": lambda connection: connection.sendall(HEAD + BODY[:20]),
    "is not HTTP": lambda connection: connection.sendall(b"\x00\xff rubbish\r\n\r\n"),
    "drips": drip,
}


@contextlib.contextmanager
def rude_server(misbehave, times):
    def answer(connection, is_rude):
        with connection, contextlib.suppress(OSError):
            request = b""
            while not request.endswith(b"}") and (more := connection.recv(65536)):
                request += more
            misbehave(connection) if is_rude else connection.sendall(HEAD + BODY)

    def accept():
        with contextlib.suppress(OSError):
            for number in range(100):
                threading.Thread(
                    target=answer, args=(listener.accept()[0], number < times), daemon=True
                ).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"


@pytest.mark.parametrize("way", MISBEHAVIOUR)
@pytest.mark.parametrize(("times", "verdict", "retries"), [(1, "pass", 1), (3, "error", 2)])
@pytest.mark.slow
def test_a_rude_server_is_retried_and_then_an_error(library, project, way, times, verdict, retries):
    project.write("ai-eval.toml", "[prices]\nm = {input = 0, output = 0}")
    with rude_server(MISBEHAVIOUR[way], times) as url:
        result = run(
            Suite("s", [Case("a", "ok")], task=chat("m", endpoint=url), timeout=1 if way == "drips" else 30)
        )
    assert (result.verdict, result.suites[0].trials[0].retries) == (verdict, retries)


TEXT = st.text(st.characters() | st.sampled_from("\ud800\x00\u2028"), max_size=8)
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.binary(max_size=4) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT | st.integers(), inner, max_size=3),
    max_leaves=8,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(TEXT.filter(bool), ANYTHING.filter(lambda value: value is not None), ANYTHING, st.floats(0, 1))
@pytest.mark.slow
def test_any_run_survives_its_document(library, name, input, output, grade):
    def judge():
        return Score(name, grade, name, details=output)

    suite = Suite(name, [Case(input, output, label=name)], task=lambda _: output, evaluators=[judge])
    made = run(suite, baseline=run(suite))
    made.save("run.json")
    assert Run.load("run.json").to_dict() == made.to_dict()
