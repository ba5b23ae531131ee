"""Names the Action's artifacts, writes their files, and reads them back as untrusted input."""

import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from ai_eval.core.run import Run, read_run
from ai_eval.github.client import ApiError, DownloadTooLargeError
from ai_eval.github.repository import Repository
from ai_eval.github.resources import Artifact
from ai_eval.util.errors import EvalError, Problem
from ai_eval.util.files import MAX_DOCUMENT_BYTES, write_file

RUN_FILE = "run.json"
JOB_FILE = "job.json"
MAX_ARCHIVE_BYTES = 256 * 1024**2
_MAX_JOB_BYTES = 16 * 1024**2
Content = TypeVar("Content")


class ArtifactExpiredError(Exception):
    """GitHub no longer has the artifact."""


class ArtifactTooLargeError(EvalError):
    """An artifact is over a size limit."""


@dataclass(frozen=True)
class ArtifactNames:
    """The names of the artifacts of one use of the Action. A workflow may use the Action several times."""

    name_input: str = ""
    """The value of the Action's `name` input, which tells the uses apart."""

    @property
    def suffix(self) -> str:
        """A form of the name that is safe in an artifact's name and in an HTML comment.

        Different names have different suffixes.
        """
        slug = "-".join(re.findall(r"[a-z0-9_.]+", self.name_input.lower()))[:60]
        if slug != self.name_input:  # Two names may have one slug, so a hash tells them apart.
            slug += "." + hashlib.sha256(self.name_input.encode(errors="replace")).hexdigest()[:8]
        return f"-{slug}" if slug else ""

    @property
    def baseline(self) -> str:
        """The name of the artifact that later runs are compared with."""
        return f"ai-eval-baseline{self.suffix}"

    @property
    def run(self) -> str:
        return f"ai-eval-run{self.suffix}"

    def shard(self, index: int, count: int) -> str:
        """Returns the name of the artifact that holds one part of a run that is split over jobs."""
        return f"ai-eval-shard-{index}of{count}{self.suffix}"

    def is_shard(self, name: str) -> bool:
        return re.fullmatch(rf"ai-eval-shard-\d+of\d+{re.escape(self.suffix)}", name) is not None


@dataclass(frozen=True)
class JobRecord:
    """The facts about a job that later jobs need and that the run document does not hold."""

    selectors: tuple[str, ...] = ()
    pull: int | None = None
    """The number of the pull request that the job ran for."""
    reused_baseline: str | None = None
    """The id of the baseline whose model replies the job reused."""
    problems: tuple[Problem, ...] = ()
    """The reasons why the run could not start."""


@dataclass(frozen=True)
class ArtifactContents:
    """The contents of an artifact. `run` is None if the run could not start."""

    run: Run | None
    job: JobRecord

    def write(self, folder: Path) -> None:
        write_file(folder / JOB_FILE, msgspec.json.encode(self.job))
        if self.run:
            self.run.save(folder / RUN_FILE)


def fetch_contents(repository: Repository, artifact: Artifact) -> ArtifactContents:
    """Downloads and validates an artifact, without writing any of it to disk."""
    if artifact.expired:
        raise ArtifactExpiredError
    too_large = ArtifactTooLargeError(f"it is over the limit of {MAX_ARCHIVE_BYTES // 1024**2} MiB")
    if artifact.size_in_bytes > MAX_ARCHIVE_BYTES:
        raise too_large
    try:
        archive = repository.download(artifact, MAX_ARCHIVE_BYTES)
    except DownloadTooLargeError:
        raise too_large from None
    except ApiError as error:
        if error.status == HTTPStatus.GONE:
            raise ArtifactExpiredError from None
        raise
    return _unpack(archive)


def fetch_run(repository: Repository, artifact: Artifact) -> tuple[Run, JobRecord]:
    """Downloads an artifact that must hold a run."""
    contents = fetch_contents(repository, artifact)
    if contents.run is None:
        raise EvalError(f"it holds no {RUN_FILE}")
    return contents.run, contents.job


def _unpack(data: bytes) -> ArtifactContents:
    """Reads an artifact's zip file, which must hold a run or the reasons why there is none."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            run = _read_member(archive, RUN_FILE, MAX_DOCUMENT_BYTES, lambda file: read_run(file, RUN_FILE))
            job_json = _read_member(archive, JOB_FILE, _MAX_JOB_BYTES, lambda file: file.read(_MAX_JOB_BYTES))
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise EvalError(f"it is not a readable zip file ({error})") from None
    try:
        job = JobRecord() if job_json is None else msgspec.json.decode(job_json, type=JobRecord)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise EvalError(f"its {JOB_FILE} is not valid ({error})") from None
    if run is None and not job.problems:
        raise EvalError(f"it holds no {RUN_FILE}")
    return ArtifactContents(run, job)


def _read_member(
    archive: zipfile.ZipFile, name: str, limit: int, read: Callable[[IO[bytes]], Content]
) -> Content | None:
    """Reads a file of the archive, or returns None if it is missing. A file over `limit` bytes is refused."""
    if name not in archive.namelist():
        return None
    entry = archive.getinfo(name)
    if entry.file_size > limit:
        raise ArtifactTooLargeError(f"its {name} unpacks to over {limit // 1024**2} MiB")
    # For bzip2 and LZMA, zipfile does not limit how much it unpacks at once.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("unexpected compression")
    with archive.open(entry) as file:
        return read(file)
