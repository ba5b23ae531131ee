"""Writes samples of the current formats in which every field is set, to values that mean nothing.

Run it after adding a stored field. Once a release has shipped these files, give the new ones other names.

    python tests/support/every_field.py tests/samples
"""

import re
import sys
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import inspect

from ai_eval import Run, replay
from ai_eval.core.blobs import blob_digest
from ai_eval.core.run import FORMAT
from ai_eval.integrity.privacy import as_private
from ai_eval.integrity.sealing import seal
from ai_eval.trial.transcript_store import text_digest

BYTES = b"bytes"
TEXTS = ["tags", "a" * 12, "a" * 32, "a" * 64]
"""Each pattern of a stored field matches one of these."""


def filled(kind, default=msgspec.NODEFAULT):
    """Returns JSON values of a type from `msgspec.inspect` that differ from the default."""
    match kind:
        case inspect.Metadata():
            return filled(kind.type, default)
        case inspect.StructType():
            return {field.encode_name: filled(field.type, field.default) for field in kind.fields}
        case inspect.UnionType():
            return filled(kind.types[0], default)
        case inspect.CollectionType():
            return [filled(kind.item_type)]
        case inspect.TupleType():
            return [filled(item_type) for item_type in kind.item_types]
        case inspect.DictType(value_type=inspect.BytesType()):
            return {blob_digest(BYTES): filled(kind.value_type)}
        case inspect.DictType():
            return {filled(kind.key_type): filled(kind.value_type)}
        case inspect.LiteralType():
            return [value for value in kind.values if value != default][-1]
        case inspect.EnumType():
            return [member.value for member in kind.cls if member != default][-1]
        case inspect.BoolType():
            return default is not True
        case inspect.IntType():
            return 2 if default == 1 else 1
        case inspect.FloatType():
            return -0.5 if kind.le == 0 else 0.5
        case inspect.DateTimeType():
            return datetime(2026, 1, 1, tzinfo=UTC).isoformat()
        case inspect.BytesType():
            return b64encode(BYTES).decode()
        case inspect.StrType():
            return next(text for text in TEXTS if re.search(kind.pattern or "", text))
        case inspect.AnyType():
            return TEXTS[0]
    raise NotImplementedError(kind)


def write_samples(folder):
    run = msgspec.convert(filled(inspect.type_info(Run)), Run)
    run.finished = True
    run.private = False
    (trial,) = run.suites[0].trials
    trial.requests = text_digest("".join(trial.request_parts))
    seal(run)
    run.save(folder / f"every-field-run-{FORMAT}.json", indent=2)
    as_private(run).save(folder / f"every-field-private-run-{FORMAT}.json", indent=2)
    cassette = msgspec.convert(filled(inspect.type_info(replay.Cassette)), replay.Cassette)
    replay.save(cassette, folder / f"every-field-{cassette.format}.cassette.json")


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]))
