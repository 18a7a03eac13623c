"""Taking out of an image file what is not its pixels, where that keeps them from being read."""

import re
import zlib

_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_JPEG_SEGMENT = re.compile(b"\xff([\xc0-\xcf\xda-\xfe])(..)", re.S)
_JPEG_METADATA = {*range(0xE0, 0xEE), 0xEF, 0xFE}  # 0xEE tells the colour space
_WEBP_METADATA = (b"EXIF", b"XMP ", b"ICCP")


def without_broken_metadata(content: bytes) -> bytes:
    """A JPEG, PNG or WebP file with its pixels alone, and any other file as it is."""
    if content.startswith(b"\xff\xd8"):
        return _bare_jpeg(content)
    if content.startswith(_PNG):
        return _bare_png(content)
    return _bare_webp(content) if content[:4] + content[8:12] == b"RIFFWEBP" else content


def _bare_jpeg(content: bytes) -> bytes:
    kept, start = [content[:2]], 2
    while (segment := _JPEG_SEGMENT.search(content, start)) and segment[1] != b"\xda":
        start = segment.start(2) + int.from_bytes(segment[2])
        if segment[1][0] not in _JPEG_METADATA:
            kept.append(content[segment.start() : start])
    return b"".join(kept) + content[segment.start() :] if segment else content


def _bare_png(content: bytes) -> bytes:
    kept, start = [_PNG], len(_PNG)
    while start + 8 < len(content):
        chunk = content[start : (start := start + 12 + int.from_bytes(content[start : start + 4]))]
        turns = chunk[4:8] == b"eXIf" and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])
        if turns or chunk[4:8] in (b"IHDR", b"PLTE", b"IDAT"):
            kept.append(chunk)
    return b"".join(kept) + _PNG_END * (start <= len(content))


def _bare_webp(content: bytes) -> bytes:
    body, start = b"WEBP", 12
    while start + 8 < len(content):
        length = int.from_bytes(content[start + 4 : start + 8], "little")
        chunk = content[start : (start := start + 8 + length + length % 2)]
        if chunk[:4] not in _WEBP_METADATA:
            body += chunk
    return b"RIFF" + len(body).to_bytes(4, "little") + body
