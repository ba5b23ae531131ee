"""Artifacts made by hand, for what no honest run would upload."""

import io
import json
import zipfile
from typing import Any


def run_document(run_id: str = "recorded", errors: int = 0, **fields: Any) -> dict[str, Any]:
    """A run of four cases."""
    cases = [{"id": str(n), "input": n, "input_digest": str(n), "index": n} for n in range(4)]
    trials = [
        {
            "case": str(index),
            "attempt": 1,
            "output": "",
            "error": "timeout" if index < errors else None,
            "scores": [],
        }
        for index in range(4)
    ]
    suite = {"name": "router", "variant": None, "regressed": [], "metrics": [], "repeats": 1, "rounds": 1}
    return {
        "format": 1,
        "id": run_id,
        "verdict": "pass",
        "started": "2026-01-01T00:00:00Z",
        "selection": {"everything": True},
        "gate": {},
        "report": {},
        "suites": [{**suite, "cases": cases, "trials": trials}],
        **fields,
    }


def zipped(files: dict[str, Any]) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return data.getvalue()


def unzipped(archive: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}
