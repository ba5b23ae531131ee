"""Undoes a reply's `Content-Encoding`."""

import sys
import zlib

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def decompress(body: bytes, content_encoding: str) -> bytes:
    """Returns as much of the body as can be decompressed. Raises `ValueError` if none can."""
    for encoding in reversed(content_encoding.lower().replace(",", " ").split()):
        try:
            body = _decompress_once(body, encoding)
        except Exception as error:  # Each library has an error class of its own.
            raise ValueError(f"the reply is not valid {encoding}") from error
    return body


def _decompress_once(body: bytes, encoding: str) -> bytes:
    if encoding in ("gzip", "x-gzip", "deflate"):
        try:
            return zlib.decompressobj(_GZIP_OR_ZLIB).decompress(body)
        except zlib.error:  # Some servers send deflate without its header.
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(body)
    # A server uses one of these only if the client asked for it, and so has imported a library for it.
    modules = sys.modules
    if encoding == "br":
        return bytes((modules.get("brotli") or modules["brotlicffi"]).Decompressor().process(body))
    if encoding == "zstd":
        if zstd := modules.get("compression.zstd") or modules.get("backports.zstd"):
            frames = []
            while body:  # `zstd.decompress` refuses a stream that was left before its end.
                frames.append((frame := zstd.ZstdDecompressor()).decompress(body))
                body = frame.unused_data
            return b"".join(frames)
        decompressor = modules["zstandard"].ZstdDecompressor().decompressobj(read_across_frames=True)
        return bytes(decompressor.decompress(body))
    return body
