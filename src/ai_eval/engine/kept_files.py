"""Stores the images and checkpoints of a trial, and brings them back for a regrade."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ai_eval.core.blobs import FINAL, MAX_BLOB_BYTES, Blobs, Checkpoint, StoredImage, blob_digest
from ai_eval.core.errors import CallError
from ai_eval.core.trial import Loss, Step, Trial
from ai_eval.util.images import image_stand_in
from ai_eval.workdirs.images import image_in

if TYPE_CHECKING:
    from ai_eval.workdirs.manager import TrialWorkdir

MAX_STORED_PATHS = 50_000


class KeptFiles:
    """Collects one trial's images and checkpoints."""

    def __init__(self, workdir: "TrialWorkdir | None") -> None:
        self._workdir = workdir
        self._images: list[StoredImage] = []
        self._blobs: Blobs = {}

    def take_image(self, output: Any, step: int = FINAL) -> Any:
        """Keeps the image that an output is, if it is one, and returns what is stored as the output."""
        image = image_in(output, self._workdir.files_at(step) if self._workdir else {})
        if image is None:
            return output
        digest = blob_digest(image.data)
        self._blobs[digest] = image.data
        self._images.append(StoredImage(step, digest, image.form))
        return output if image.form == "name" else image.path or image_stand_in(image.data)

    def take_step_images(self, steps: Sequence[Step], final_output: Any) -> list[Step]:
        """Keeps the image of each step that has one, and returns the steps to store."""
        stored = []
        for number, step in enumerate(steps, 1):
            output = self.take_image(output_of_step(step, number, final_output, self._workdir), number)
            stored.append(step if step.output is None else replace(step, output=output))
        return stored

    def store_in(self, trial: Trial, mask: Callable[[str], str]) -> None:
        """Gives the trial its images and checkpoints, or else the reason why they are not stored."""
        checkpoints = self._checkpoints()
        if not checkpoints and not self._images:
            return
        paths = [path for each in checkpoints for path in (*each.files, *each.removed)]
        loss: Loss | None = None
        if sum(map(len, self._blobs.values())) > MAX_BLOB_BYTES or len(paths) > MAX_STORED_PATHS:
            loss = "large"
        elif holds_secret(self._blobs, checkpoints, mask):
            loss = "masked"
        else:
            trial.images, trial.checkpoints, trial.blobs = tuple(self._images), checkpoints, self._blobs
        trial.loss = trial.loss or loss

    def _checkpoints(self) -> tuple[Checkpoint, ...]:
        workdir = self._workdir
        if not workdir or not workdir.checkpoints.trees:
            return ()
        from ai_eval.workdirs.checkpoints import stored_checkpoint

        return tuple(
            stored_checkpoint(step, workdir.files_at(step), workdir.workdir.tree, self._blobs)
            for step in (*workdir.checkpoints.trees, FINAL)
        )


def holds_secret(blobs: Blobs, checkpoints: Sequence[Checkpoint], mask: Callable[[str], str]) -> bool:
    """Returns whether a secret is in a file or in its path. Masking it would give another file."""
    texts = [data.decode(errors="replace") for data in blobs.values()]
    texts += {path for each in checkpoints for path in (*each.files, *each.removed)}
    return any(mask(text) != text for text in texts)


def output_of_step(step: Step, number: int, final_output: Any, workdir: "TrialWorkdir | None") -> Any:
    """Returns a step's output. A checkpoint with none takes the image file that the output names."""
    if step.output is None and workdir and number in workdir.checkpoints.trees:
        image = image_in(final_output, workdir.files_at(FINAL))
        return image.path if image and image.path else None
    return step.output


def restored_outputs(trial: Trial) -> tuple[Any, list[Step]]:
    """Returns a stored trial's output and steps, with each image in the form that the subject gave it."""
    images = {image.step: image for image in trial.images}

    def restored(output: Any, step: int) -> Any:
        image = images.get(step)
        if image is None or output is None or image.form == "name":
            return output
        if image.form == "path":
            return Path(str(output))
        if not (data := trial.blobs.get(image.blob)):
            raise CallError("the run lacks the content of an image")
        return data if image.form == "bytes" else _pillow_image(data)

    # Reading each field loads a spilled value, which `replace` would leave in its file.
    steps = [
        Step(restored(step.output, at), step.tool, step.args, step.result)
        for at, step in enumerate(trial.steps, 1)
    ]
    return restored(trial.output, FINAL), steps


def _pillow_image(data: bytes) -> Any:
    try:
        from PIL import Image

        return Image.open(io.BytesIO(data)).copy()
    except Exception as error:  # Pillow may be missing, and its decoders raise many kinds of error.
        raise CallError(f"its Pillow image can't be opened ({error})") from None
