"""Fuzzes the parsers with atheris: anything but an `EvalError` is a fault. Usage: fuzz.py KIND SECONDS"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ai_eval"]):
    from ai_eval.evaluators.structured import parse_json
    from ai_eval.loading import yaml  # noqa: F401 - now, so that it is instrumented
    from ai_eval.loading.columns import Columns
    from ai_eval.loading.datasets import read_dataset
    from ai_eval.loading.modules import check_without_importing
    from ai_eval.loading.project import open_project
    from ai_eval.util.errors import EvalError
    from ai_eval.util.jsonpath import parse_path
    from ai_eval.util.template import fill, fill_json

SEEDS = {
    "datasets": {
        ".csv": 'Title;\n\nid;Input;expected;tags;scoring\n1;"a\n""b";c;x, y;[{"method": "contains"}]\n',
        ".jsonl": '{"input": [{"role": "user", "content": "a"}], "expected": 1.10}\n\n{"input": 2}\n',
        ".yaml": "- &a {input: NO, tags: [x]}\n- {<<: *a, id: 2}\n",
    },
    "modules": {
        ".yaml": "name: a\nmodel: m\nmatrix: {n: [1]}\ncases:\n- &c {input: a, scoring: [{method: regex}]}\n",
        ".toml": 'name = "a"\nmodel = "m"\n[[cases]]\ninput = 2024-01-01\n[[cases.scoring]]\nmethod = "x"\n',
        ".json": '{"name": "a", "task": "a:b", "cases": [{"input": "\\ud83d", "id": 1e3}]}',
    },
    "text": {".txt": '$.a[0]["b"] {input} {{ x }} ```json\n{"a": 1}\n```'},
}


def main(kind: str, seconds: str, folder: Path) -> None:
    suffixes, project = list(SEEDS[kind]), open_project(folder, {})
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(SEEDS[kind].values()):
        (corpus / str(number)).write_bytes(bytes([number]) + seed.encode())

    def try_one(data: bytes) -> None:
        if kind == "text":
            text = data.decode(errors="replace")
            fill(text, {"input": text}), fill_json([text], {"x": 1})
            for parse in (parse_path, parse_json):
                with contextlib.suppress(ValueError):
                    parse(text)
            return
        file = folder / f"a.eval{suffixes[sum(data[:1]) % len(suffixes)]}"
        file.write_bytes(data[1:])
        try:
            if kind == "datasets":
                read_dataset(file, file.name, Columns({}, ()), ())
            else:
                check_without_importing([file], project)
        except EvalError as error:
            assert "can't be compiled" not in str(error), error  # that is how a fault of ours would show

    atheris.Setup([sys.argv[0], str(corpus), f"-max_total_time={seconds}", "-timeout=20"], try_one)
    atheris.Fuzz()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*sys.argv[1:3], Path(scratch))
