"""A project in git whose subject asks a model on loopback, and ways to make that model drift."""

import json
import subprocess

from support import Says, last_text
from support.github.world import git

CASES = 12
APP = """
import json, os, urllib.request

def ask(text):
    body = json.dumps({"model": "small", "messages": [{"role": "user", "content": text}]}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

def answer(question):
    return BODY
"""


def app(body="ask(question)"):
    return APP.replace("BODY", body)


def breaking(*numbers):
    """An app that spoils the model's answer to these cases."""
    return app(f"ask(question)[: -1 if int(question) in {numbers!r} else None]")


def module(task="app:answer", threshold=0.5, extra=""):
    cases = "".join(f"  - {{id: n{n}, input: '{n}', expected: ok}}\n" for n in range(CASES))
    return f"name: s\ntask: {task}\nthreshold: {threshold}\n{extra}cases:\n{cases}"


def files(**changed):
    config = "[gate]\nconfirm_on_base = true\n"
    return {"ai-eval.toml": config, "s.eval.yaml": module(), "app.py": app(), **changed}


def drift(server, *numbers):
    """From now on the model gets these cases wrong, and any request that has the word `bad` in it."""

    def answer(request):
        text = last_text(request)
        is_wrong = "bad" in text or int(text.split()[-1]) in numbers
        return Says("wrong" if is_wrong else "ok")

    server.answer = answer


class Repository:
    """A committed project, with a baseline that was measured before any drift."""

    def __init__(self, project, server, folder=""):
        self.top = project.root / "repository"
        self.outside = project.root
        self.temporary = project.root / "temporary"
        self.temporary.mkdir()
        project.root = self.top / folder
        project.root.mkdir(parents=True)
        self.project = project
        self.server = server
        self.env = {**server.environ, "TMPDIR": str(self.temporary)}
        git(self.top, "init", "--quiet", "--initial-branch=main")
        (self.top / ".gitignore").write_text("run.json\nreport.md\nignored*\n.env\n")
        drift(server)

    def write(self, contents):
        for name, text in contents.items():
            self.project.write(name, text)

    def commit(self, contents):
        self.write(contents)
        git(self.top, "add", "--all")
        git(self.top, "commit", "--quiet", "--allow-empty", "--message=Change")
        return git(self.top, "rev-parse", "HEAD")

    def start_with(self, contents, **env):
        self.commit(contents)
        baseline = self.run("--repeats", 5, **env)
        assert baseline.code == 0, baseline.out + baseline.err
        (self.outside / "baseline.json").write_text(json.dumps(baseline.run))

    def run(self, *arguments, **env):
        return self.project.run(*arguments, env=self.env | env)

    def check(self, *arguments, **env):
        return self.run("--baseline", self.outside / "baseline.json", *arguments, **env)

    def state(self):
        """All of the repository that a run must leave as it is, with what is in its temporary folder."""
        inside_git = {path: path.read_bytes() for path in (self.top / ".git").rglob("*") if path.is_file()}
        command = ["git", "--no-optional-locks", "status", "--porcelain"]
        status = subprocess.run(command, cwd=self.top, capture_output=True).stdout
        return inside_git, status, list(self.temporary.iterdir())
