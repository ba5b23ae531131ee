"""The stored figures of a classifier. No field is public, so a private run has none of them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ai_eval.core.settings import Share

EXPECTED_CLASS = "expected_class"
"""The key under which the `details` of a grade of `classify` name the right class."""

NoClass = Literal["other", "no_answer", "error"]
"""What a trial gave in place of a class: some other text, a failed or empty answer, or an error."""
_CaseCount = Annotated[float, Meta(ge=0, le=1e15, description="A case counts as 1, split among its trials.")]


class Choice(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a trial chose: a class, by its name, or else something that is no class."""

    name: str = ""
    no_class: NoClass | None = None


class ClassScores(Struct, omit_defaults=True):
    """How well one class is told from the others."""

    name: str
    cases: _CaseCount
    precision: Annotated[Share | None, Meta(description="Null if the class was never chosen.")]
    recall: Share
    f1: Share
    chosen: Annotated[
        list[tuple[Choice, _CaseCount]], Meta(description="The class's row of the confusion matrix.")
    ]
    f1_change: Annotated[
        tuple[Share, Share] | None, Meta(description="Before and after, over the compared cases.")
    ] = None
    abandoned: Annotated[bool, Meta(description="The baseline chose it, and this run never does.")] = False


class Confusion(Struct, omit_defaults=True):
    """A wrong choice that is more frequent than on the baseline, over the compared cases of a class."""

    expected: str
    chosen: Choice
    cases: _CaseCount
    before: _CaseCount
    after: _CaseCount
    beyond_noise: bool = False


class Classification(Struct, omit_defaults=True):
    """The figures for a metric of the method `classify`."""

    classes: list[ClassScores]
    macro_f1: Share
    macro_f1_change: Annotated[
        tuple[Share, Share] | None, Meta(description="Before and after, over the compared cases.")
    ] = None
    compared: Annotated[int, Meta(ge=0, description="The cases whose choices both runs have.")] = 0
    grown: Annotated[list[Confusion], Meta(description="The confusions that grew most.")] = []
    left_out: Annotated[int, Meta(ge=0, description="The cases whose class no trial named.")] = 0
