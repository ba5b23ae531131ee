"""What a call cost: by the config's prices, else by genai-prices. Unknown is None, never 0."""

import threading
from collections.abc import Mapping, Sequence

from ai_eval.core.settings import Price


class Prices:
    def __init__(self, configured: Mapping[str, Price]) -> None:
        self._configured = configured
        self._unknown: set[str] = set()
        self._is_loading = False
        self._looking_up = threading.Lock()  # or each waiting thread would build the list's index anew

    def prepare(self, name: str) -> None:
        """Loading the list takes a third of a second, which is best spent while the first calls wait."""
        if not self._is_loading and name not in self._configured:
            self._is_loading = True
            threading.Timer(0.03, self, ([name], 1, 1, 0)).start()

    def __call__(self, names: Sequence[str], input: int, output: int, cached: int) -> float | None:
        """`names` are the model that was asked for, then the one that answered."""
        counted = bool(input or output)  # some servers do not say
        for name in names:
            if price := self._configured.get(name):
                is_free = not price.input and not price.output
                return (input * price.input + output * price.output) / 1e6 if counted or is_free else None
        return self._look_up(names, input, output, min(cached, input)) if counted else None

    def _look_up(self, names: Sequence[str], input: int, output: int, cached: int) -> float | None:
        with self._looking_up:
            for name in reversed(names):
                if name not in self._unknown:
                    try:
                        return _listed(name, input, output, cached)
                    except (LookupError, ValueError):
                        self._unknown.add(name)
        return None


def _listed(name: str, input: int, output: int, cached: int) -> float:
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=input, output_tokens=output, cache_read_tokens=cached or None)
    return float(calc_price(usage, name).total_price)
