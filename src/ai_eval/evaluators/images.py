"""The method that compares an image with a reference, by scikit-image's structural similarity (SSIM)."""

import hashlib
import importlib.util
import io
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from ai_eval.core.errors import CallError
from ai_eval.core.suite import Case, Score
from ai_eval.evaluators.method import NonEmpty, failure, method, refusal
from ai_eval.trial.plan import EvaluatorContext
from ai_eval.util.errors import EvalError
from ai_eval.util.values import quote_briefly, text_of
from ai_eval.workdirs.images import image_to_grade
from ai_eval.workdirs.program import Programs

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 40_000_000
_LONGEST_SIDE = 2048
_SSIM_WINDOW = 7


def _open(data: bytes) -> "Image":
    """Returns an image, upright and in RGBA. Raises `CallError` if it is damaged or too large."""
    from PIL import Image, ImageOps

    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP"))
        if image.width * image.height > MAX_PIXELS:  # Only the header has been read so far.
            raise Image.DecompressionBombError
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I"):  # Converting 16 bits would clip them, and not scale them.
            image = image.convert("I").point(lambda level: level / 257)
        return image.convert("RGBA")
    except Image.DecompressionBombError:
        raise CallError(f"is over the limit of {MAX_PIXELS:,} pixels") from None
    except Exception:  # Pillow's decoders raise many kinds of error.
        raise CallError("is not a whole PNG, JPEG, GIF or WebP image") from None


def _reference(value: Any, programs: Programs) -> bytes:
    try:
        return (programs.here / text_of(value)).read_bytes()
    except (OSError, ValueError):
        fix = "Give the path of an image file, from the module's folder."
        raise refusal(f"there is no reference image at {quote_briefly(value)}", fix) from None


def reference_digest(programs: Programs, value: Any = None, **_: Any) -> str | None:
    """Returns a digest of the reference image, so that an edit to it shows as an edit to the evals."""
    return None if value is None else hashlib.sha256(_reference(value, programs)).hexdigest()


def _check_reference(value: Any, programs: Programs) -> None:
    try:
        _open(_reference(value, programs))
    except CallError as error:
        raise refusal(f"the reference image {quote_briefly(value)} {error}") from None


def _check(programs: Programs, value: Any = None, **_: Any) -> None:
    if not all(map(importlib.util.find_spec, ("PIL", "skimage"))):
        fix = "Install them with `pip install 'ai-eval-action[images]'`."
        raise refusal("`image_similarity` needs scikit-image and Pillow", fix)
    if value is not None:
        _check_reference(value, programs)
    if programs.live:  # now, so that it counts against no trial's time limit
        from skimage.metrics import structural_similarity  # noqa: F401


def _check_case(case: Case[Any, Any], programs: Programs, value: Any = None, **_: Any) -> None:
    if value is None:
        _check_reference(case.expected, programs)


def _ssim(output: "Image", reference: "Image") -> float:
    """Returns the SSIM at the reference's size. With transparency, the lower of on white and on black."""
    import numpy
    from PIL import Image
    from skimage.metrics import structural_similarity

    scale = min(1, _LONGEST_SIDE / max(reference.size))
    width, height = (max(_SSIM_WINDOW, round(side * scale)) for side in reference.size)
    pair = [image.resize((width, height)) for image in (output, reference)]
    is_opaque = all(image.getchannel("A").getextrema()[0] == 255 for image in pair)
    compare: Any = structural_similarity
    results = []
    backgrounds = ("white",) if is_opaque else ("white", "black")
    for colour in backgrounds:
        ground = Image.new("RGBA", (width, height), colour)
        arrays = [numpy.asarray(Image.alpha_composite(ground, image).convert("RGB")) for image in pair]
        results.append(float(compare(*arrays, channel_axis=2, data_range=255)))
    return min(results)


@method(check=_check, check_case=_check_case, also_defined_by=reference_digest, default_threshold=0.9)
def image_similarity(
    context: EvaluatorContext,
    value: Annotated[NonEmpty, Meta(description="An image file, from the module's folder.")] | None = None,
    *,
    negate: bool = False,
    programs: Programs,
) -> Score:
    """The structural similarity (SSIM) of an image to the image file that the value names."""
    # Giving no image fails a negated evaluator too, or it would be a way to pass.
    data = image_to_grade(context.output)
    if data is None:
        return failure("the output is no image, and names none in the workdir")
    try:
        output = _open(data)
    except CallError as error:
        return failure(f"the output {error}")
    try:
        reference = _open(_reference(value, programs))
    except EvalError as error:
        raise CallError(str(error)) from None
    ssim = round(_ssim(output, reference), 6)
    comment = f"SSIM {ssim:.4g} to {quote_briefly(value)}"
    if output.size != reference.size:
        comment += f", resized from {output.width}×{output.height} to {reference.width}×{reference.height}"
    grade = min(1.0, max(0.0, ssim))
    return Score("", 1 - grade, f"negated: {comment}") if negate else Score("", grade, comment)
