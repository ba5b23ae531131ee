"""The sections of a dump that pages draw as images. Other formats show only the text that names them."""

import base64
from collections.abc import Iterator
from contextlib import suppress

from ai_eval.core.blobs import FINAL
from ai_eval.core.findings import Finding
from ai_eval.core.results import CaseRecord
from ai_eval.core.trial import Trial
from ai_eval.report.panels import Figure, Section
from ai_eval.report.words import Name, say
from ai_eval.trial.steps import peak_of
from ai_eval.util.images import Images, image_stand_in, image_type

GIVEN_IMAGES = "Images in the case"


def figures_in(case: CaseRecord) -> Iterator[Figure]:
    """Yields the images in a case's input and expected value, under their stand-ins. No link is followed."""
    images = Images()
    images.take_from([case.input, case.expected])
    for stand_in, url in images.urls.items():
        with suppress(ValueError):  # It is not base64 after all.
            content = base64.b64decode(url.partition(",")[2]) if url.startswith("data:") else b""
            if image_type(content):
                yield Figure(stand_in, content)


def given_images(case: CaseRecord) -> Section:
    """Returns the images that a case's input and expected value only name. With none, the body is empty."""
    figures = tuple(figures_in(case))
    return Section([GIVEN_IMAGES], "\n".join(figure.caption for figure in figures), figures=figures)


def image_sections(trial: Trial, finding: Finding | None, baseline: Name) -> Iterator[Section]:
    """Yields the trial's image beside the baseline's, and beside that of any step which was better."""
    before = list(finding.image_before.values()) if finding else []
    images = [(f"On {baseline.text}", image) for image in before]
    images.append(("Here" if before else "Output", trial.image_at(FINAL)))
    peaks = [peak for grade in trial.scores if (peak := peak_of(grade)) and peak.was_lost]
    for step in sorted({peak.step for peak in peaks if peak.step}):
        images.append((f"At its best, step {step}", trial.image_at(step)))
    # A run may come from anywhere, so its bytes are drawn only if they start as a raster image does.
    figures = tuple(Figure(caption, image) for caption, image in images if image_type(image))
    if figures:
        body = "\n".join(f"{figure.caption}: {image_stand_in(figure.image)}" for figure in figures)
        yield Section(say("Images" if len(figures) > 1 else "Image"), body, figures=figures)
