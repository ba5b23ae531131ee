"""A suite's own `gate` table, and how it combines with the project's."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from ai_eval.core.fields import Public
from ai_eval.core.settings import MAX_REPEATS, GateSettings, RiseLimit, Share, SliceKey, Tag

_Repeats = Annotated[int, Meta(ge=1, le=MAX_REPEATS)]


class SuiteRules(Struct, frozen=True, omit_defaults=True):
    """The keys of [gate] that a suite sets for itself. Null leaves a key as the project has it."""

    regression_threshold: Public[Annotated[float, Meta(ge=-1, le=0)] | None] = None
    regression_rate: Public[Share | None] = None
    mean_drop: Public[Share | None] = None
    baseline_repeats: Public[_Repeats | None] = None
    slice_by: Public[tuple[SliceKey, ...] | None] = None
    critical_tags: Public[tuple[Tag, ...] | None] = None
    critical_repeats: Public[_Repeats | None] = None
    max_cost_rise: Public[RiseLimit | None] = None
    max_latency_rise: Public[RiseLimit | None] = None


def keys_set_in(rules: SuiteRules | None) -> list[str]:
    return [key for key, value in asdict(rules).items() if value is not None] if rules else []


def settings_with(project: GateSettings, rules: SuiteRules | None) -> GateSettings:
    """Returns the project's settings with a suite's own in their place."""
    return replace(project, **{key: getattr(rules, key) for key in keys_set_in(rules)})
