"""What keeps a run of large outputs small in memory. `benchmarks/memory.py` measures the effect."""

import codecs
import gc
import io
import json
import os
import sys
import weakref
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from support.exports import HOSTILE, exported, router, saying

import ai_eval
from ai_eval import Case, Run, Suite
from ai_eval.core.blobs import fill_in_repeats
from ai_eval.core.run import blobs_in, decode_run, encode_run, read_run
from ai_eval.engine import garbage
from ai_eval.report.formats import FORMATS
from ai_eval.store.database import Store
from ai_eval.util import json_pieces
from ai_eval.util.errors import EvalError

SAMPLES = Path(__file__).parents[1] / "samples"
LONG = "длинный ответ " * 100


class ReadOnce(io.BytesIO):
    def seek(self, offset):
        raise AssertionError("the document is read again, whole")


def stored(run, folder):
    with closing(Store(folder)) as store:
        store.put(run, [(0, trial) for trial in run.suites[0].trials])
        return store.get(run.id)


@pytest.mark.parametrize("name", ["every-field-run-1.json", "run-2.json", "failed-run-2.json"])
def test_pieces_give_what_the_whole_gives(name):
    data = (SAMPLES / name).read_bytes()
    run = read_run(ReadOnce(data), name)
    whole = msgspec.json.decode(data, type=Run)
    assert encode_run(run).endswith(b'"suites":' + msgspec.json.encode(whole.suites) + b"}")
    fill_in_repeats(blobs_in(whole))
    assert run == whole


def test_cases_in_several_batches_are_written_as_one_list(library):
    run = ai_eval.run(router(cases=101))
    assert encode_run(run).endswith(msgspec.json.encode(run.suites) + b"}")


@pytest.mark.parametrize("indent", [1, 4, -1])
@pytest.mark.parametrize("name", ["every-field-run-2.json", "failed-run-2.json"])
def test_indented_pieces_give_what_the_indented_whole_gives(tmp_path, name, indent):
    run = Run.load(SAMPLES / name)
    run.suites[0].cases *= 51
    run.notes = ['"\\/"', "/", "two\nlines"]
    run.save(tmp_path / "run.json", indent=indent)
    assert (tmp_path / "run.json").read_bytes() == msgspec.json.format(encode_run(run), indent=indent)


@pytest.mark.parametrize("chunk", [3, 7, 64])
def test_a_document_is_read_once_wherever_its_chunks_end(library, monkeypatch, chunk):
    document = saying(f'{HOSTILE[2]} \\"}}],{{ é 🙂').to_dict() | {"seconds": 1234.5e-3, "unknown": [{}]}
    monkeypatch.setattr(json_pieces, "CHUNK_BYTES", chunk)
    for layout in ({"ensure_ascii": False}, {"indent": 1, "sort_keys": True}):
        text = json.dumps(document, **layout).encode()
        for shift in range(8):
            data = codecs.BOM_UTF8 + b" " * shift + text + b"\n"
            assert read_run(ReadOnce(data), "run") == msgspec.json.decode(text, type=Run)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"attempt":1', b'"attempt":0', r"\$\.suites\[0\]\.trials\[0\]\.attempt"),
        (b'"trials":[', b'"trials":[,', "malformed"),
        (b'"trials":[', b'"trials":{},"other":[', r"\$\.suites\[0\]\.trials"),
        (b'"trials":[', b'"other":[', "missing required field `trials`"),
        (b'"trials":[', b'"on_base":[],"trials":[', r"\$\.suites\[0\]\.on_base"),
        (b'"output":', b'"output":NaN,"other":', "malformed"),
        (b'"format":2', b'"format":3', "has format 3"),
        (b"}]}\n", b"}]", "truncated"),
        (b"}]}\n", b"}]}{}", "trailing characters"),
    ],
)
def test_a_faulty_document_is_refused_with_its_cause(library, old, new, cause):
    data = exported(ai_eval.run(router(cases=1)), "json")
    assert old in data
    with pytest.raises(EvalError, match=cause):
        decode_run(data.replace(old, new), "run")


def test_a_run_is_read_from_a_pipe(library):
    run = ai_eval.run(router(cases=1))
    reader, writer = os.pipe()
    with open(reader, "rb"):  # noqa: PTH123
        os.write(writer, encode_run(run))
        os.close(writer)
        assert Run.load(f"/dev/fd/{reader}").to_dict() == run.to_dict()


def test_an_output_does_not_grow_by_being_stored_and_written(library, tmp_path):
    size = sys.getsizeof(LONG)
    run = ai_eval.run(Suite("long", [Case(1, "ответ")], task=lambda _: LONG))
    stored(run, tmp_path / "data")
    for format in FORMATS:
        exported(run, format)
    assert sys.getsizeof(run.suites[0].trials[0].output) == size


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "is_freed"), [(len(LONG), True), (10 * len(LONG), False)])
def test_a_subjects_cycles_are_freed_once_its_outputs_add_up(library, monkeypatch, limit, is_freed):
    class Response:
        pass

    responses = []

    def task(_):
        response = Response()
        response.stream = response
        responses.append(weakref.ref(response))
        return {"answer": LONG}

    monkeypatch.setattr(garbage, "BYTES_BETWEEN_COLLECTIONS", limit)
    gc.disable()
    try:
        ai_eval.run(Suite("long", [Case(1)], task=task, evaluators=[lambda: 1]))
        assert (responses[0]() is None) == is_freed
    finally:
        gc.enable()
