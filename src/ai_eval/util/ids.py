"""Makes ids."""

import os
from datetime import UTC, datetime


def new_timestamped_id() -> str:
    """Returns a new id that sorts by the time at which it was made, such as "20260102-030405-9f3a1c"."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"
