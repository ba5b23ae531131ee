"""Works out what a call cost, from the config's prices or else genai-prices. Unknown is None, never 0."""

import threading
from collections.abc import Mapping, Sequence

from ai_eval.core.settings import Price


class Prices:
    """The prices of one run's model calls."""

    def __init__(self, configured: Mapping[str, Price]) -> None:
        self._configured = configured
        self._unlisted: set[str] = set()
        self._is_loading = False
        self._lock = threading.Lock()  # Without it, each waiting thread would build the list's index anew.

    def prepare(self, name: str) -> None:
        """Starts loading the price list, which takes a third of a second, while the first calls wait."""
        if not self._is_loading and name not in self._configured:
            self._is_loading = True
            threading.Timer(0.03, self, ([name], 1, 1, 0)).start()

    def __call__(self, names: Sequence[str], input: int, output: int, cached: int) -> float | None:
        """Returns the cost in dollars. `names` are the model that was asked for and the one that answered."""
        has_tokens = bool(input or output)  # Some servers do not report them.
        for name in names:
            if price := self._configured.get(name):
                is_free = not price.input and not price.output
                if not has_tokens and not is_free:
                    return None
                return (input * price.input + output * price.output) / 1e6
        return self._look_up(names, input, output, min(cached, input)) if has_tokens else None

    def _look_up(self, names: Sequence[str], input: int, output: int, cached: int) -> float | None:
        with self._lock:
            for name in reversed(names):
                if name not in self._unlisted:
                    try:
                        return _listed_cost(name, input, output, cached)
                    except (LookupError, ValueError):
                        self._unlisted.add(name)
        return None


def _listed_cost(name: str, input: int, output: int, cached: int) -> float:
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=input, output_tokens=output, cache_read_tokens=cached or None)
    return float(calc_price(usage, name).total_price)
