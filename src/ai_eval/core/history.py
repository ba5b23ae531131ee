"""What is stored of a metric's earlier means. Each run takes them over from its baseline."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from ai_eval.core.fields import Public
from ai_eval.core.settings import Share


class PastMean(Struct, omit_defaults=True, gc=False):
    """A metric's mean in an earlier baseline, without that run's errors."""

    started: Public[Annotated[datetime, Meta(tz=True)]]
    commit: Public[str | None]
    mean: Public[Share]
    noise: Annotated[Public[Share], Meta(description="The standard error of the mean.")]
    turnover: Annotated[Public[Share], Meta(description="The share of cases that has changed since.")] = 0.0
    shift: Annotated[Public[float], Meta(description="How far those changes have moved the mean.")] = 0.0


class Decay(Struct, omit_defaults=True):
    """A metric that is clearly under its recent best."""

    best: Public[PastMean]
    since: Annotated[Public[PastMean], Meta(description="The first baseline after the best one.")]
    now: Public[Share]


class History(Struct, omit_defaults=True):
    """One metric's means in the baselines before this run, oldest first."""

    means: Public[list[PastMean]]
    decay: Public[Decay | None] = None
