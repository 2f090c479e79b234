"""The mark at the end of a picture that we saved, which lets us replace it and no other.

Viewers pass over it, and an editor that saves the picture again drops it or moves it.
"""

import struct
import zlib

_WORDS = b"drawn by carrylens"


def _png_chunk(kind: bytes, content: bytes) -> bytes:
    body = kind + content
    return struct.pack(">I", len(content)) + body + struct.pack(">I", zlib.crc32(body))


_PNG_END = _png_chunk(b"IEND", b"")
_SIGNATURES = {
    ".svg": b"<!-- " + _WORDS + b" -->",
    ".pdf": b"\n% " + _WORDS + b"\n",
    ".png": _png_chunk(b"tEXt", b"Comment\0" + _WORDS) + _PNG_END,
}


def signed(picture: str | bytes, ending: str) -> bytes:
    content = picture.encode() if isinstance(picture, str) else picture
    return content.removesuffix(_PNG_END) + _SIGNATURES[ending]


def is_signed(picture: bytes, ending: str) -> bool:
    return picture.endswith(_SIGNATURES[ending])
