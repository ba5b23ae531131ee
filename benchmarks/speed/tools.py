"""The same work for each tool. Each function writes its files to a folder, and gives the command to time."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Work:
    """Cases that are echoed, by a local function or a model that takes `delay` seconds, and matched."""

    cases: int
    delay: float | None = None
    concurrency: int = 50
    url: str = ""

    @property
    def texts(self) -> list[str]:
        return [f"case {number}" for number in range(self.cases)]


AI_EVAL = str(Path(sys.executable).with_name("ai-eval"))


def ai_eval(folder: Path, work: Work) -> list[str]:
    if work.delay is None:
        (folder / "a.eval.py").write_text(f"""
from ai_eval import Case, Suite, scorer
cases = [Case(f"case {{n}}", f"case {{n}}") for n in range({work.cases})]
same = scorer("same", lambda output, expected: output == expected)
suite = Suite("a", cases, task=lambda text: text, evaluators=[same])
""")
    else:
        (folder / "a.eval.yaml").write_text(_yaml("a", work))
    return [AI_EVAL, "--all", "--concurrency", str(work.concurrency)]


def ai_eval_check(folder: Path, work: Work) -> list[str]:
    for number in range(20):
        (folder / f"m{number}.eval.yaml").write_text(_yaml(f"m{number}", work))
    return [AI_EVAL, "--check"]


def _yaml(name: str, work: Work) -> str:
    head = f"name: {name}\nmodel: '{work.delay}'\nendpoint: {work.url}\n"
    head += "evaluators: [{method: exact_match}]\ncases:\n"
    return head + "".join(f"  - {{input: {text}, expected: {text}}}\n" for text in work.texts)


def pydantic_evals(program: str, folder: Path, work: Work) -> list[str]:
    task = "async def task(text):\n    return text"
    if work.delay is not None:
        task = f"""
from openai import AsyncOpenAI
client = AsyncOpenAI(base_url={work.url!r}, api_key="none")
async def task(text):
    messages = [{{"role": "user", "content": text}}]
    reply = await client.chat.completions.create(model="{work.delay}", messages=messages)
    return reply.choices[0].message.content"""
    (folder / "peer.py").write_text(f"""
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
{task}
cases = [Case(inputs=f"case {{n}}", expected_output=f"case {{n}}") for n in range({work.cases})]
dataset = Dataset(name="a", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(task, max_concurrency={work.concurrency}, progress=False)
assert report.averages().assertions == 1 and not report.failures
""")
    return [program, "peer.py"]


def inspect(program: str, folder: Path, work: Work) -> list[str]:
    (folder / "peer.py").write_text(f"""
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import exact
from inspect_ai.solver import generate, solver

@solver
def echo():
    async def solve(state, generate):
        state.output.completion = state.input_text
        return state
    return solve

@task
def a():
    samples = [Sample(input=f"case {{n}}", target=f"case {{n}}") for n in range({work.cases})]
    return Task(dataset=samples, solver={"echo" if work.delay is None else "generate"}(), scorer=exact())
""")
    model = "mockllm/model" if work.delay is None else f"openai-api/slow/{work.delay}"
    options = ["--display", "plain", "--max-connections", str(work.concurrency)]
    keys = ["--env", f"SLOW_BASE_URL={work.url}", "--env", "SLOW_API_KEY=none"]
    return [program, "eval", "peer.py", "--model", model, *options, *keys]


def promptfoo(program: str, folder: Path, work: Work) -> list[str]:
    model = {"id": f"openai:chat:{work.delay}", "config": {"apiBaseUrl": work.url, "apiKey": "none"}}
    config = {
        "prompts": ["{{text}}"],
        "providers": ["echo" if work.delay is None else model],
        "tests": [
            {"vars": {"text": text}, "assert": [{"type": "equals", "value": text}]} for text in work.texts
        ],
    }
    (folder / "promptfooconfig.json").write_text(json.dumps(config))
    return [program, "eval", "--no-cache", "--no-table", "--max-concurrency", str(work.concurrency)]
