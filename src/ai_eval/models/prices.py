"""Works out what a call cost, from the config's prices or else genai-prices. Unknown is None, never 0."""

import ipaddress
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from ai_eval.core.settings import Price
from ai_eval.replies.reply import Tokens

_LOCAL_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".svc", ".home.arpa", ".ts.net")
_OLLAMA_PATH = re.compile(r"/api/(chat|generate|embed|embeddings)$")
_LOCAL_RUNTIME = re.compile(r"ollama|llama_?cpp|vllm|mlx|gpt4all|lm_?studio|huggingface", re.IGNORECASE)
_DATED_NAME = re.compile(r"-20\d\d-?\d\d-?\d\d$")


class Prices:
    """The prices of one run's model calls."""

    def __init__(self, configured: Mapping[str, Price]) -> None:
        self._configured = configured
        self._is_loading = False
        self._lock = threading.Lock()  # Without it, each waiting thread would build the list's index anew.

    def prepare(self, name: str, source: str = "") -> None:
        """Starts loading the price list, which takes a third of a second, while the first calls wait."""
        if not self._is_loading and name not in self._configured and not _is_local(source):
            self._is_loading = True
            threading.Timer(0.03, self, ([name], Tokens(1, 1), source)).start()

    def __call__(self, names: Sequence[str], tokens: Tokens, source: str = "") -> float | None:
        """Returns the cost in dollars.

        `names` are the model that was asked for and the one that answered. `source` is the call's URL or,
        failing that, the name of its client's class.
        """
        has_tokens = bool(tokens.input or tokens.output)  # Some servers do not report them.
        for name in names:
            if price := self._configured.get(name):
                is_free = not price.input and not price.output
                if not has_tokens and not is_free:
                    return None
                return (tokens.input * price.input + tokens.output * price.output) / 1e6
        if not has_tokens or (_is_local(source) and not _came_through_gateway(names)):
            return None
        if any(_is_local(name.partition(":")[0]) for name in names if ":" in name):
            return None
        with self._lock:
            model = next(filter(None, (_listed_model(name, source) for name in reversed(names))), None)
        return _listed_cost(model.get_prices(datetime.now(UTC)), tokens) if model else None


@lru_cache(maxsize=256)
def _is_local(source: str) -> bool:
    """Returns whether a URL is on this machine or a private network, or a name is that of a local runtime."""
    if "://" not in source:
        return bool(_LOCAL_RUNTIME.search(source))
    url = urlsplit(source)
    host = url.hostname or ""
    if _OLLAMA_PATH.search(url.path):
        return True
    with suppress(ValueError):
        return not ipaddress.ip_address(host).is_global
    return "." not in host or host.endswith(_LOCAL_DOMAINS)


def _came_through_gateway(names: Sequence[str]) -> bool:
    """Returns whether a hosted model answered, though the address is local.

    A local server repeats the name that it was asked for, or gives its own. Only a provider turns an alias
    into a dated snapshot, such as `gpt-4.1-2025-04-14`.
    """
    return len(set(names)) == 2 and bool(_DATED_NAME.search(names[-1]))


@lru_cache(maxsize=256)
def _listed_model(name: str, source: str) -> Any:
    """Returns the price list's entry for a model, or None."""
    from genai_prices import Usage, calc_price

    name, provider_id, url = _lookup_for(name, source)
    provider: dict[str, Any] = {"provider_api_url": url} if url else {"provider_id": provider_id}
    try:
        return calc_price(Usage(input_tokens=1, output_tokens=1), name, **provider).model
    except (LookupError, ValueError):
        return None


def _lookup_for(name: str, source: str) -> tuple[str, str | None, str | None]:
    """Returns a model's name in the price list, with the id or the URL of its provider if one is known."""
    from genai_prices.data_snapshot import get_snapshot

    def is_listed(provider_id: str | None, url: str | None) -> bool:
        try:
            get_snapshot().find_provider(None, provider_id, url)
        except LookupError:
            return False
        return True

    name = name.removeprefix("models/")
    if "://" in source and is_listed(None, source):
        return name, None, source
    prefix, _, rest = name.partition(":")
    # The id of a model on Bedrock, such as `amazon.nova-pro-v1:0`, has a colon too.
    if rest and prefix.isidentifier() and is_listed(prefix, None):
        return rest, prefix, None
    # By its name alone, the list does not know OpenAI's embedding models.
    return name, "openai" if name.startswith("text-embedding-") else None, None


def _listed_cost(prices: Any, tokens: Tokens) -> float:
    """Gives what `calc_price` would. That checks the model's entry anew each time, which is slow."""
    cache_read = min(tokens.cache_read, tokens.input)
    cache_write = min(tokens.cache_write, tokens.input - cache_read)
    listed = vars(prices)  # Asking for an attribute that a model lacks is slow.
    counts = {
        "input_mtok": tokens.input - cache_read - cache_write,
        "output_mtok": tokens.output,
        "requests_kcount": 1000,  # One request is to a thousand as this is to a million.
    }
    for kind, count in ("cache_read_mtok", cache_read), ("cache_write_mtok", cache_write):
        if listed.get(kind) is None:
            counts["input_mtok"] += count
        else:
            counts[kind] = count
    millionths = sum(count * _price_in_tier(listed.get(kind), tokens.input) for kind, count in counts.items())
    return float(millionths / Decimal(10**6))


def _price_in_tier(price: Any, input_tokens: int) -> Decimal:
    """Some models charge more for all of a call whose input is long."""
    if not hasattr(price, "tiers"):
        return Decimal(price or 0)
    reached = [tier.price for tier in price.tiers if input_tokens > tier.start]
    return Decimal(reached[-1] if reached else price.base)
