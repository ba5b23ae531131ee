"""What is stored of how a suite's requests differ from the baseline's. None of it is in a private run."""

from typing import Annotated

from msgspec import Meta, Struct

RequestPart = str | tuple[str, int, int]
"""New text, or a copy of earlier text: the digest of a text part in the same suite, a start and an end."""


class RequestChange(Struct, omit_defaults=True):
    """The differences in the requests that one set of cases shares."""

    diff: Annotated[str, Meta(description="The differences, as one of the cases has them.")]
    example: Annotated[str, Meta(description="The id of that case.")]
    touched: Annotated[int, Meta(description="How many cases have them.")]
    broke: Annotated[int, Meta(description="How many of those broke.")] = 0
    fell: Annotated[int, Meta(description="How many more of those carry the fall of a mean.")] = 0


class Parting(Struct, omit_defaults=True):
    """The first step at which a case's worst trial differs from its best trial in the baseline."""

    attempt: Annotated[int, Meta(description="Which trial of this run it is.")]
    step: Annotated[int, Meta(description="The step's number, from 1.")]
    diff: str


class RequestComparison(Struct, omit_defaults=True):
    """How a suite's requests compare with the baseline's. A worse case broke, or carries a fall."""

    compared: Annotated[int, Meta(description="How many cases have requests in both runs.")] = 0
    all_same: Annotated[bool, Meta(description="Every case is known to make the same requests.")] = False
    baseline_lacks: Annotated[bool, Meta(description="The baseline's model calls have no requests.")] = False
    changes: Annotated[list[RequestChange], Meta(description="Those that touch most worse cases.")] = []
    other_changes: Annotated[
        dict[str, str], Meta(description="For a worse case, its differences that are not in `changes`.")
    ] = {}
    same: Annotated[list[str], Meta(description="Worse cases whose requests are the same.")] = []
    same_until_reply: Annotated[
        list[str], Meta(description="Worse cases whose requests match up to a reply of the model.")
    ] = []
    unknown: Annotated[list[str], Meta(description="Worse cases whose requests are not all known.")] = []
    partings: Annotated[dict[str, Parting], Meta(description="For worse cases that took other steps.")] = {}
    varying: Annotated[
        list[str], Meta(description="If text that varies kept replies from reuse, two lines that show it.")
    ] = []
