"""The table of seams."""

from contextlib import ExitStack

from ai_eval.patches.imports import Patch, patch_when_imported
from ai_eval.patches.wire.aiohttp_seam import patch_aiohttp
from ai_eval.patches.wire.http_client_seam import patch_http_client
from ai_eval.patches.wire.httpx_seam import patch_httpx
from ai_eval.patches.wire.urllib3_seam import patch_urllib3

_SEAMS: dict[str, Patch] = {
    "httpx": patch_httpx,
    "httpx2": patch_httpx,
    "aiohttp": patch_aiohttp,
    "urllib3": patch_urllib3,
    "http.client": patch_http_client,
}


def watch_the_wire(undo: ExitStack) -> None:
    """Patches every HTTP library that is imported, now or later, until `undo` is closed."""
    patch_when_imported(undo, _SEAMS)
