"""What is stored of a trial whose model calls may not all have been seen."""

from enum import StrEnum

from msgspec import Struct

from ai_eval.core.fields import Public


class Escape(StrEnum):
    """Where a model call could be made without our seeing it. The surest sign of one comes first."""

    THREAD = "thread"
    PROCESS = "process"
    FUNCTION = "function"


class UnseenCalls(Struct, omit_defaults=True, frozen=True):
    """Where a trial's calls may have escaped to, and what is unknown because of that."""

    where: Public[Escape]
    hides_usage: Public[bool] = False
    hides_path: Public[bool] = False
