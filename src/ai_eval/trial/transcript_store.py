"""Stores the transcripts of a suite's trials, so that text which they share is there only once.

A transcript is the text of all requests of one trial, and `Trial.requests` is its digest. The first trial
with that digest holds it in `request_parts`, as new text and as copies of text in earlier trials. So the
trials that were stored before a run was killed, and those of one shard, can always be read by themselves.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from ai_eval.core.requests import RequestPart
from ai_eval.core.trial import Trial

MAX_TRANSCRIPT = 4_000_000
"""The most characters that are stored for one trial."""
_WINDOW = 64
"""Shared text is found by pieces of this length. A shorter copy would save nothing."""
_RESUME_WITHIN = 2000


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class TranscriptReader:
    """Reads the transcripts that some trials hold."""

    def __init__(self, trials: Iterable[Trial]) -> None:
        self._parts: dict[str, Sequence[RequestPart]] = {}
        self._texts: dict[str, str] = {}
        for trial in trials:
            if trial.request_parts:
                self._parts[trial.requests] = trial.request_parts
                texts = (part for part in trial.request_parts if isinstance(part, str))
                self._texts.update((text_digest(text), text) for text in texts)

    def read(self, digest: str) -> str | None:
        """Returns the transcript with this digest, or None if it is missing or was altered."""
        return self.join(self._parts.get(digest, ()), digest)

    def join(self, parts: Sequence[RequestPart], digest: str) -> str | None:
        """Returns the text that the parts make, if it has this digest."""
        pieces = []
        length = 0
        for part in parts:
            piece = part if isinstance(part, str) else self._texts.get(part[0], "")[part[1] : part[2]]
            pieces.append(piece)
            length += len(piece)
            if length > MAX_TRANSCRIPT:
                return None
        transcript = "".join(pieces)
        return transcript if text_digest(transcript) == digest else None


class TranscriptPacker:
    """Shortens each further trial's transcript by what the suite's trials hold already."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._held: set[str] = set()
        self._texts: dict[str, str] = {}
        self._places: dict[int, tuple[str, int]] = {}
        """Where each window of held text is, by its hash."""
        for trial in trials:
            self._hold(trial)

    def pack(self, trial: Trial) -> None:
        """Rewrites the parts of a trial that holds its transcript whole. Trials are stored in this order."""
        if trial.requests in self._held:
            trial.request_parts = ()
            return
        match trial.request_parts:
            case (str(transcript),):
                trial.request_parts = tuple(self._split(transcript))
        self._hold(trial)

    def _hold(self, trial: Trial) -> None:
        if trial.request_parts:
            self._held.add(trial.requests)
        for text in trial.request_parts:
            if isinstance(text, str) and len(text) >= _WINDOW:
                digest = text_digest(text)
                self._texts[digest] = text
                for start in range(0, len(text) - _WINDOW + 1, _WINDOW):
                    self._places.setdefault(hash(text[start : start + _WINDOW]), (digest, start))

    def _split(self, transcript: str) -> Iterator[RequestPart]:
        """Yields copies for the stretches that are held already, and the text between them."""
        done = position = 0
        last_end = ("", 0)
        while position + _WINDOW <= len(transcript):
            place = self._places.get(hash(transcript[position : position + _WINDOW]))
            copy = self._longest_copy(transcript, position, place, last_end) if place else None
            if not copy:
                position += 1
                continue
            digest, start, end = copy
            source = self._texts[digest]
            following = position + end - start
            while position > done and start > 0 and transcript[position - 1] == source[start - 1]:
                position -= 1
                start -= 1
            if position > done:
                yield transcript[done:position]
            yield digest, start, end
            done = position = following
            last_end = (digest, end)
        if done < len(transcript):
            yield transcript[done:]

    def _longest_copy(
        self, transcript: str, position: int, place: tuple[str, int], last_end: tuple[str, int]
    ) -> tuple[str, int, int] | None:
        """Tries `place`, and just after the last copy: there a template goes on after a case's own text."""
        places = [place]
        last_digest, end = last_end
        window = transcript[position : position + _WINDOW]
        if (resumed := self._texts.get(last_digest, "").find(window, end, end + _RESUME_WITHIN)) >= 0:
            places.append((last_digest, resumed))
        length, digest, start = max(
            (_shared_length(transcript, position, self._texts[digest], start), digest, start)
            for digest, start in places
        )
        return (digest, start, start + length) if length >= _WINDOW else None


def _shared_length(text: str, position: int, source: str, start: int) -> int:
    """Returns how far two texts agree from these places on."""
    length = 0
    for step in (1024, 32, 1):
        while piece := source[start + length : start + length + step]:
            if not text.startswith(piece, position + length):
                break
            length += len(piece)
    return length


def repacked(trials: Iterable[Trial], among: Iterable[Trial]) -> list[Trial]:
    """Returns copies of the trials that hold their transcripts once, and need no other trial of `among`."""
    reader = TranscriptReader(among)
    packer = TranscriptPacker()
    seen = {""}
    copies = []
    for trial in trials:
        transcript = None if trial.requests in seen else reader.read(trial.requests)
        seen.add(trial.requests)
        copy = replace(trial, request_parts=(transcript,) if transcript else ())
        packer.pack(copy)
        copies.append(copy)
    return copies


def rewrite_transcripts(trials: Sequence[Trial], edit: Callable[[str], str]) -> bool:
    """Edits the transcripts of all of a suite's trials in place. Returns whether that changed any."""
    reader = TranscriptReader(trials)
    digests = {trial.requests for trial in trials if trial.requests}
    if all(edit(text) == text for text in filter(None, map(reader.read, digests))):
        return False
    packer = TranscriptPacker()
    for trial in trials:
        if text := reader.read(trial.requests):
            text = edit(text)
            trial.requests = text_digest(text)
            trial.request_parts = (text,)
            packer.pack(trial)
    return True


def has_altered_transcript(trials: Sequence[Trial]) -> bool:
    """Returns whether a trial's transcript is missing, or is not the one that its digest names."""
    reader = TranscriptReader(trials)
    holders = [trial for trial in trials if trial.request_parts]
    if {trial.requests for trial in trials if trial.requests} - {trial.requests for trial in holders}:
        return True
    return any(reader.join(trial.request_parts, trial.requests) is None for trial in holders)
