"""What a private run keeps, and what happens when a later release adds a field to the run document.

The two `every-field` samples were sealed, and made private, by the first release.
"""

import ast
import importlib
import json
import sys
from types import SimpleNamespace

import jsonschema
import msgspec
import pytest
from support import REPOSITORY, SAMPLES

from ai_eval import Run
from ai_eval.core.errors import ErrorKind
from ai_eval.core.fields import fields_within, stored_fields
from ai_eval.core.first_release import FIRST_RELEASE_FIELDS
from ai_eval.core.settings import GateSettings, ReportSettings
from ai_eval.core.trial import Trial
from ai_eval.integrity.privacy import as_private
from ai_eval.integrity.sealing import seal

FULL = SAMPLES / "every-field-run-1.json"
PRIVATE = SAMPLES / "every-field-private-run-1.json"
STORED_RUNS = sorted([*SAMPLES.glob("*run-*.json"), *SAMPLES.glob("*/run.json")])

NEW_FIELDS = """
new_text: str = ""
new_figure: Public[float] = 0.0
new_events: Public[tuple[NewEvent, ...]] = ()
"""
NEW_STRUCT = """
from msgspec import Struct
from later_release.core.fields import Public, Unsealed

class NewEvent(Struct, omit_defaults=True):
    tokens: Public[int] = 0
    prompt: str = ""
    seconds: Public[Unsealed[float]] = 0.0
"""


def with_new_fields(source):
    """Returns a module's source with the new fields added to each struct of the run document."""
    module = ast.parse(source)
    for node in module.body:
        if isinstance(node, ast.ClassDef) and node.name in FIRST_RELEASE_FIELDS:
            node.body += ast.parse(NEW_FIELDS).body
    return "from later_release.new_event import NewEvent\n" + ast.unparse(module)


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """A copy of the product that differs only in the declarations of new fields, at every level of a run."""
    root = tmp_path_factory.mktemp("later")
    for package in ("core", "integrity", "trial", "util"):
        folder = root / "later_release" / package
        folder.mkdir(parents=True)
        for file in (REPOSITORY / "src/ai_eval" / package).glob("*.py"):
            source = file.read_text("utf-8").replace("from ai_eval.", "from later_release.")
            if package == "core" and file.stem in ("trial", "findings", "results", "run", "settings"):
                source = with_new_fields(source)
            (folder / file.name).write_text(source, "utf-8")
    (root / "later_release/new_event.py").write_text(NEW_STRUCT)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        sealing = importlib.import_module("later_release.integrity.sealing")
        yield SimpleNamespace(
            Run=sealing.Run,
            seal=sealing.seal,
            as_private=sealing.as_private,
            find_alterations=lambda run: list(sealing.find_alterations(run)),
            NewEvent=sys.modules["later_release.new_event"].NewEvent,
        )


def structs_in(value, path=()):
    """Yields the path in the document, and the struct, of each struct in a value."""
    if isinstance(value, msgspec.Struct):
        yield path, value
        for name in value.__struct_fields__:
            yield from structs_in(getattr(value, name), (*path, name))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from structs_in(item, (*path, index))


def every_level(later):
    levels = dict(structs_in(later.Run.load(FULL)))
    assert {type(struct).__name__ for struct in levels.values()} == set(FIRST_RELEASE_FIELDS)
    return list(levels)


def with_value(later, run, path, name, value):
    """Returns a copy of the run, read from its document, in which one field is set."""
    document = part = run.to_dict()
    for step in path:
        part = part[step]
    part[name] = value
    return msgspec.json.decode(json.dumps(document), type=later.Run)


def stored(run):
    return msgspec.json.decode(json.dumps(run.to_dict()), type=type(run))


def test_a_private_run_is_what_the_first_release_made_with_a_digest_of_each_error():
    private = as_private(Run.load(FULL)).to_dict()
    for suite in private["suites"]:
        for trial in suite["trials"]:
            assert bool(trial.pop("error_digest", "")) == bool(trial["error"])
    assert private == json.loads(PRIVATE.read_bytes())


def test_sealing_gives_the_digests_of_the_first_release():
    run = Run.load(FULL)
    released = run.suites[0].record
    seal(run)
    for name in ("metrics", "caseSetDigest", "subject"):
        assert run.suites[0].record[name] == released[name]


def test_a_private_run_keeps_every_setting():
    # A private shard or baseline that lost a setting would be judged by other rules.
    for table in (GateSettings, ReportSettings):
        assert [field.name for field in fields_within(table) if not field.is_public] == []


def test_each_later_field_has_a_default_and_is_left_out_while_it_is_unset():
    structs = {Run, *(struct for field in fields_within(Run) for struct in field.structs)}
    for struct in structs:
        if struct.__name__ in FIRST_RELEASE_FIELDS:
            required = {field.name for field in msgspec.structs.fields(struct) if field.required}
            assert not required & {field.name for field in stored_fields(struct) if field.is_later}
        if struct not in (GateSettings, ReportSettings):
            assert struct.__struct_config__.omit_defaults, struct


@pytest.mark.parametrize("file", STORED_RUNS, ids=lambda file: str(file.relative_to(SAMPLES)))
def test_new_fields_leave_a_stored_run_as_it_is(later, file):
    document = json.loads(file.read_bytes())
    run = later.Run.load(file)
    assert run.to_dict() == document
    assert later.find_alterations(run) == []
    jsonschema.Draft202012Validator(msgspec.json.schema(later.Run)).validate(document)


def test_an_undeclared_field_is_dropped_from_a_private_run_at_every_level(later):
    for path in every_level(later):
        run = with_value(later, later.Run.load(FULL), path, "new_text", "confidential")
        run = with_value(later, run, path, "new_events", [{"tokens": 1, "prompt": "confidential"}])
        later.seal(run)
        assert json.dumps(run.to_dict()).count("confidential") == 2, path
        private = stored(later.as_private(run))
        assert "confidential" not in json.dumps(private.to_dict()), path
        assert later.find_alterations(stored(run)) == later.find_alterations(private) == [], path


def test_records_cover_a_new_private_field_at_every_level(later):
    for path in every_level(later):
        run = with_value(later, later.Run.load(FULL), path, "new_text", "true")
        later.seal(run)
        for value in ("forged", ""):
            altered = with_value(later, run, path, "new_text", value)
            assert later.find_alterations(altered) == [
                "capitals [small]: the text of a case or trial differs from the record"
            ], path


def test_records_cover_a_new_public_field_in_a_private_run_too(later):
    private_levels = dict(structs_in(later.Run.load(PRIVATE)))
    for path in every_level(later):
        run = with_value(later, later.Run.load(FULL), path, "new_figure", 2.5)
        later.seal(run)
        assert later.find_alterations(with_value(later, run, path, "new_figure", 0)), path
        private = later.as_private(run)
        assert later.find_alterations(private) == [], path
        if path in private_levels:
            assert dict(structs_in(private))[path].new_figure == 2.5
            assert later.find_alterations(with_value(later, private, path, "new_figure", 3)), path
        else:
            assert '"new_figure"' not in json.dumps(private.to_dict())


def test_a_new_field_has_one_digest_however_python_spells_its_value(later):
    run = later.Run.load(FULL)
    trial = run.suites[0].trials[0]
    trial.new_figure = 2
    trial.new_events = []
    trial.steps[0].new_figure = 2
    run.suites[0].comparison.new_figure = 2
    run.new_events = [later.NewEvent(tokens=2**60)]
    later.seal(run)
    assert later.find_alterations(stored(run)) == []


def test_an_unsealed_field_changes_no_digest(later):
    def digest(**event):
        run = later.Run.load(FULL)
        run.suites[0].trials[0].new_events = (later.NewEvent(**event),)
        later.seal(run)
        return run.suites[0].record["digest"]

    assert digest(tokens=1, seconds=0.5) == digest(tokens=1, seconds=9.5) != digest(tokens=2, seconds=0.5)


@pytest.mark.parametrize(
    ("error", "kind", "message", "answered"),
    [
        (None, None, "", True),
        ("subject_error: KeyError: 'a'", ErrorKind.SUBJECT, "KeyError: 'a'", False),
        ("timeout", ErrorKind.TIMEOUT, "", False),
        ("scorer_error: tone: no grade", ErrorKind.SCORER, "tone: no grade", True),
        ("unheard of", ErrorKind.SUBJECT, "", False),
    ],
)
def test_a_stored_error_has_a_kind(error, kind, message, answered):
    trial = Trial("case", 1, None, error, [])
    assert (trial.error_kind, trial.error_message, trial.answered) == (kind, message, answered)
