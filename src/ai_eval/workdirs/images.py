"""Finds the image that an output is, or that it names in the workdir."""

import re
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

from ai_eval.core.blobs import ImageForm
from ai_eval.trial.state import current_trial
from ai_eval.util.images import image_bytes, image_type
from ai_eval.workdirs import current_workdir

if TYPE_CHECKING:
    from ai_eval.workdirs.tree import Tree

# The folder that a subject worked in is gone by the time that its output is graded.
_COPY_OF_WORKDIR = re.compile(r"^.*/ai-eval-[^/]+/[^/]+/work/")
_MAX_PATH = 4096


class OutputImage(NamedTuple):
    """An image file's content, how the subject gave it, and its path if it is in the workdir."""

    data: bytes
    form: ImageForm
    path: str = ""


def image_in(output: Any, files: "Tree") -> OutputImage | None:
    """Returns the image that the output is, or that it names among the files."""
    if not isinstance(output, str | PurePath):
        data = image_bytes(output)
        form: ImageForm = "bytes" if isinstance(output, bytes | bytearray) else "pillow"
        return OutputImage(data, form) if data else None
    if not files or len(str(output)) > _MAX_PATH:
        return None
    path = _COPY_OF_WORKDIR.sub("", PurePath(str(output).strip()).as_posix())
    entry = files.get(path)
    if entry is None or entry.kind == "link" or not image_type(entry.data):
        return None
    return OutputImage(entry.data, "name" if isinstance(output, str) else "path", path)


def image_to_grade(output: Any) -> bytes | None:
    """Returns the image that an output of the trial in progress is or names."""
    trial = current_trial.get()
    image = image_in(output, current_workdir().changes.after if trial and trial.folders else {})
    return image.data if image else None
