"""What is stored of a subject's expenses, which are its cost and its latency, against the baseline's."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ai_eval.core.fields import Public

ExpenseKind = Literal["cost", "latency"]
Unit = Literal["dollars", "tokens", "calls", "seconds"]
PriceTable = dict[str, tuple[float, float]]
"""The config's `[prices]`: for each model, the dollars for a million input and a million output tokens."""

_Amount = Annotated[float, Meta(ge=0)]


class CaseRise(Struct, omit_defaults=True, gc=False):
    """What one trial of a case took on average, in the baseline and now."""

    case: Public[str]
    before: Public[_Amount]
    after: Public[_Amount]


class Expense(Struct, omit_defaults=True):
    """The subject's cost or latency for a case, on average over the cases that both runs measured.

    It is stored only if it moved, or if the config limits its rise.
    """

    kind: Public[ExpenseKind]
    unit: Annotated[Public[Unit], Meta(description="Without a price, cost is in tokens, or else in calls.")]
    compared: Public[Annotated[int, Meta(ge=0)]]
    before: Public[_Amount] = 0.0
    after: Public[_Amount] = 0.0
    limit: Annotated[Public[_Amount | None], Meta(description="The rise that the config allows.")] = None
    moved: Annotated[Public[bool], Meta(description="The change is worth showing.")] = False
    beyond_noise: Public[bool] = False
    past_limit: Annotated[Public[bool], Meta(description="It is past the limit, perhaps by noise.")] = False
    on_base: Annotated[Public[_Amount | None], Meta(description="What the base's code takes now.")] = None
    drifted: Annotated[Public[bool], Meta(description="The base's own rise explains this one.")] = False
    largest_rises: Public[list[CaseRise]] = []
    unmeasured: Annotated[
        Public[list[str]], Meta(description="Cases for which some or all of it is unknown.")
    ] = []
    lost: Annotated[Public[bool], Meta(description="Most cases' calls were seen, and now are not.")] = False
    prices_changed: Annotated[Public[bool], Meta(description="The baseline had other [prices].")] = False

    @property
    def is_too_high(self) -> bool:
        """Whether it rose past its limit and beyond noise, and drift does not explain that."""
        return self.past_limit and self.beyond_noise and not self.drifted

    @property
    def setting(self) -> str:
        """The key in `[gate]` that limits it."""
        return f"max_{self.kind}_rise"
