"""What the Action uploads: its names, its files, and reading one back as the untrusted input it is."""

import hashlib
import io
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ai_eval.core.run import Run, decode_run
from ai_eval.github.client import ApiError, TooLargeError
from ai_eval.github.repository import Repository
from ai_eval.github.resources import Artifact
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.files import MAX_DOCUMENT_BYTES, write_file

RUN_FILE = "run.json"
JOB_FILE = "job.json"
MAX_ARCHIVE_BYTES = 256 * 1024**2
_MAX_JOB_BYTES = 16 * 1024**2


class ExpiredError(Exception):
    """GitHub no longer has the artifact."""


class OversizedError(EvalError):
    """An artifact is over a size limit."""


@dataclass(frozen=True)
class ArtifactNames:
    """What one use of the Action calls its artifacts and its comment."""

    given: str = ""

    @property
    def key(self) -> str:
        """Safe in an artifact's name and in an HTML comment, and different for different names."""
        slug = "-".join(re.findall(r"[a-z0-9_.]+", self.given.lower()))[:60]
        if slug != self.given:
            slug += "." + hashlib.sha256(self.given.encode(errors="replace")).hexdigest()[:8]
        return f"-{slug}" if slug else ""

    @property
    def baseline(self) -> str:
        return f"ai-eval-baseline{self.key}"

    @property
    def run(self) -> str:
        return f"ai-eval-run{self.key}"

    def shard(self, index: int, count: int) -> str:
        return f"ai-eval-shard-{index}of{count}{self.key}"

    def is_shard(self, name: str) -> bool:
        return re.fullmatch(rf"ai-eval-shard-\d+of\d+{re.escape(self.key)}", name) is not None


@dataclass(frozen=True)
class JobRecord:
    """What a later job needs to know, and a run document does not hold."""

    selectors: tuple[str, ...] = ()
    pull: int | None = None
    reused_baseline: str | None = None
    problems: tuple[Problem, ...] = ()


@dataclass(frozen=True)
class Contents:
    """An artifact's files. It has no run when the run could not start."""

    run: Run | None
    job: JobRecord

    def write(self, folder: Path) -> None:
        write_file(folder / JOB_FILE, msgspec.json.encode(self.job))
        if self.run:
            self.run.save(folder / RUN_FILE)


def fetch(repository: Repository, artifact: Artifact) -> Contents:
    """Download and validate an artifact. Nothing of it is written to disk."""
    if artifact.expired:
        raise ExpiredError
    too_large = OversizedError(f"it is over the limit of {MAX_ARCHIVE_BYTES // 1024**2} MiB")
    if artifact.size_in_bytes > MAX_ARCHIVE_BYTES:
        raise too_large
    try:
        archive = repository.download(artifact, MAX_ARCHIVE_BYTES)
    except TooLargeError:
        raise too_large from None
    except ApiError as error:
        if error.status == 410:
            raise ExpiredError from None
        raise
    return _unpack(archive)


def fetch_run(repository: Repository, artifact: Artifact) -> tuple[Run, JobRecord]:
    contents = fetch(repository, artifact)
    if contents.run is None:
        raise EvalError(f"it holds no {RUN_FILE}")
    return contents.run, contents.job


def _unpack(data: bytes) -> Contents:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            document = _member(archive, RUN_FILE, MAX_DOCUMENT_BYTES)
            record = _member(archive, JOB_FILE, _MAX_JOB_BYTES)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise EvalError(f"it is not a readable zip file ({error})") from None
    run = None if document is None else decode_run(document, RUN_FILE)
    try:
        job = JobRecord() if record is None else msgspec.json.decode(record, type=JobRecord)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise EvalError(f"its {JOB_FILE} is not valid ({error})") from None
    if run is None and not job.problems:
        raise EvalError(f"it holds no {RUN_FILE}")
    return Contents(run, job)


def _member(archive: zipfile.ZipFile, name: str, limit: int) -> bytes | None:
    if name not in archive.namelist():
        return None
    entry = archive.getinfo(name)
    if entry.file_size > limit:
        raise OversizedError(f"its {name} unpacks to over {limit // 1024**2} MiB")
    # zipfile bounds what it unpacks at a time for these two methods alone.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("unexpected compression")
    with archive.open(entry) as file:
        return file.read(entry.file_size + 1)
