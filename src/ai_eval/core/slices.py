"""Names slices. A slice is the cases of a suite that share a tag, a class or a metadata value."""

from typing import Annotated

from msgspec import Meta, Struct

from ai_eval.core.fields import Public


class SliceName(Struct, frozen=True, omit_defaults=True, gc=False):
    """Names one slice."""

    by: Annotated[Public[str], Meta(description="The entry of `slice_by` that gives the slice.")]
    key: Annotated[Public[str], Meta(description="The tag, or else a digest of the value.")]
    value: Annotated[str, Meta(description="The start of the value, unless it is a tag.")] = ""

    @property
    def identity(self) -> tuple[str, str]:
        """What finds the same slice in another run, which may be private."""
        return self.by, self.key
