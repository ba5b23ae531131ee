"""The sections of a dump that pages draw as images. Other formats show only the text that names them."""

from collections.abc import Iterator

from ai_eval.core.blobs import FINAL
from ai_eval.core.findings import Finding
from ai_eval.core.trial import Trial
from ai_eval.report.panels import Figure, Section
from ai_eval.report.words import Name, say
from ai_eval.trial.steps import peak_of
from ai_eval.util.images import image_stand_in, image_type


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
