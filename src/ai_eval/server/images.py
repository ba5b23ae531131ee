"""Finds the images of a run that pages show, and answers the requests for them."""

from dataclasses import dataclass
from functools import cached_property

from fastapi import Response

from ai_eval.core.blobs import blob_digest
from ai_eval.core.results import CaseRecord
from ai_eval.core.run import Run, blobs_in
from ai_eval.report.images import figures_in
from ai_eval.report.panels import Figure
from ai_eval.server.errors import NotFoundError
from ai_eval.util.images import image_type


@dataclass(frozen=True)
class ImageLink:
    """An image's caption, and where the dashboard serves it."""

    caption: str
    url: str

    @classmethod
    def to(cls, figure: Figure, owner: str) -> "ImageLink":
        """`owner` is the path of the run or the ballot that the image belongs to."""
        return cls(figure.caption, f"{owner}/images/{blob_digest(figure.image)}")


class RunImages:
    """The images of one run, by their digests."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def find(self, digest: str) -> bytes:
        """Returns the file, or no bytes if the run lacks it."""
        for blobs in blobs_in(self._run):
            if digest in blobs:
                return blobs[digest]
        case = self._cases_by_image.get(digest)
        images = (figure.image for figure in (figures_in(case) if case else ()))
        return next((image for image in images if blob_digest(image) == digest), b"")

    @cached_property
    def _cases_by_image(self) -> dict[str, CaseRecord]:
        cases = (case for suite in self._run.suites for case in suite.cases)
        return {blob_digest(figure.image): case for case in cases for figure in figures_in(case)}


def image_response(content: bytes) -> Response:
    """Serves a raster image. Other files, such as HTML and SVG, could run scripts, and are refused."""
    if not (media_type := image_type(content)):
        raise NotFoundError("there is no such image")
    return Response(content, media_type=media_type)
