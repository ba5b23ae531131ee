"""Finds the images in JSON values, in each provider's spelling, and puts short stand-ins in their place."""

import base64
import hashlib
import io
import re
import sys
from dataclasses import dataclass, field
from typing import Any

_DATA_URL = re.compile(r"data:([\w.+-]{1,30}/[\w.+-]{1,80})(?:;[\w-]{1,20}=[\w.-]{1,80})?;base64,([\w+/=-]+)")
# The types that models take, each with how its files start.
_FIRST_BYTES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
}
_PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{16}[A-Za-z0-9+/\n]{24,}+={0,2}\n?")
_IMAGE_PARTS = ("image", "image_url", "input_image")


def _data_url_of(encoded: str) -> str | None:
    """Returns bare base64 as a data URL, if it holds an image."""
    media_type = _BASE64.fullmatch(encoded) and image_type(base64.b64decode(encoded[:16]))
    return f"data:{media_type};base64,{''.join(encoded.split())}" if media_type else None


def image_type(data: bytes | bytearray) -> str | None:
    """Returns the media type of a PNG, JPEG, GIF or WebP file, by its first bytes."""
    return next((kind for kind, start in _FIRST_BYTES.items() if start.match(data)), None)


def image_bytes(value: Any) -> bytes | None:
    """Returns the bytes of an image file as they are, a Pillow image as PNG, and None for any other value."""
    if isinstance(value, bytes | bytearray):
        return bytes(value) if image_type(value) else None
    pillow = sys.modules.get("PIL.Image")
    if pillow is None or not isinstance(value, pillow.Image):
        return None
    file = io.BytesIO()
    try:
        (value if value.mode in _PNG_MODES else value.convert("RGBA")).save(file, "PNG")
    except Exception:  # It is closed, empty or damaged.
        return None
    return file.getvalue()


def image_as_data_url(value: Any) -> str | None:
    """Returns a Pillow image or the bytes of an image file as a data URL, and None for any other value."""
    data = image_bytes(value)
    return f"data:{image_type(data)};base64,{base64.b64encode(data).decode()}" if data else None


def image_stand_in(data: bytes) -> str:
    """Returns the short text that names an image file."""
    return _stand_in("image", base64.b64encode(data).decode())


@dataclass
class Images:
    """Collects the images of the values that pass through `take_from`."""

    urls: dict[str, str] = field(default_factory=dict)
    """The URL of each image by its stand-in, such as `[image 1a2b3c4d, 391 kB]`."""

    def take_from(self, value: Any, *, everywhere: bool = True) -> Any:
        """Returns JSON values with a stand-in for each image.

        Without `everywhere`, links stay, and so does an image in the midst of a text, such as a web page.
        """
        if isinstance(value, str):
            text = _data_url_of(value) or value
            if everywhere or _DATA_URL.fullmatch(text):
                return _DATA_URL.sub(self._take_data_url, text)
            return value
        if isinstance(value, list):
            return [self.take_from(item, everywhere=everywhere) for item in value]
        if not isinstance(value, dict):
            return value
        if everywhere and (link := _link_in(value)):
            self.urls[f"[image at {link}]"] = link
        return {key: self.take_from(item, everywhere=everywhere) for key, item in value.items()}

    def _take_data_url(self, match: re.Match[str]) -> str:
        if match[1].replace("jpg", "jpeg") not in _FIRST_BYTES:
            return match[0]
        stand_in = _stand_in("image", match[2])
        self.urls[stand_in] = match[0]
        return stand_in


def _link_in(part: dict[str, Any]) -> str | None:
    """Returns the address in a message's image part, if it links to its image."""
    if part.get("type") not in _IMAGE_PARTS:
        return None
    source = part.get("image_url") or part.get("source") or part
    url = source.get("url") if isinstance(source, dict) else source
    return url if isinstance(url, str) and url.startswith(("http://", "https://")) else None


def _stand_in(kind: str, encoded: str) -> str:
    kilobytes = max(1, round(len(encoded) * 3 / 4000))
    return f"[{kind} {hashlib.sha256(encoded.encode()).hexdigest()[:8]}, {kilobytes:,} kB]"


def without_base64(value: Any) -> Any:
    """Returns JSON values as a report shows them: with a stand-in for each image, sound or other file."""
    if isinstance(value, list):
        return [without_base64(item) for item in value]
    if isinstance(value, dict):
        return {key: without_base64(item) for key, item in value.items()}
    if not isinstance(value, str) or len(value) < 60:
        return value
    # Most texts hold no base64, and this is quick enough for a search of all a run's outputs.
    if ";base64," not in value and not _BASE64.match(value):
        return value
    text = Images().take_from(value)
    if len(text) > 1000 and text.startswith(("JVBERi0", "UklGR", "SUQz")) and _BASE64.fullmatch(text):
        return _stand_in("file", text)  # a PDF, a WAV or an MP3
    return _DATA_URL.sub(lambda match: _stand_in(match[1], match[2]), text)


def with_image_named(output: Any, image: bytes) -> Any:
    """Returns a stored output, followed by its image's stand-in if it is only the path of that image."""
    if not image or output == (stand_in := image_stand_in(image)):
        return output
    return f"{output} {stand_in}"
