"""Decoding bytes to text. chardet names the encoding, and text that it would garble is refused."""

import re
from pathlib import Path

import chardet

from netloupe.errors import UserError, log

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_LATIN = ["cp1252", "cp1250", "cp1254", "cp1257", "mac-roman"]
_OTHER_SCRIPTS = ["cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874"]
_OTHER_SCRIPTS += ["cp932", "euc-jp", "gb18030", "big5", "cp949"]
LEAST_CONFIDENCE = 0.02  # chardet gives a few right words 0.04 or more, and garbled ones about 0
_CURE = "Save it as UTF-8, or name its encoding, as in --set encoding=cp1252."


def decode(content: bytes, path: Path, encoding: str | None = None) -> str:
    """Return the text of the file at `path`, in the given encoding or else the detected one."""
    if encoding and not content.isascii() and _is_utf8(content):
        encoding = None  # no other text is valid UTF-8 by chance, and a data set may mix its files
    try:
        return content.decode(encoding or _detect(content, path)).removeprefix("\ufeff")
    except LookupError:
        raise UserError(f"There is no encoding {encoding!r}. {_CURE}") from None
    except UnicodeDecodeError as error:
        line = 1 + content.count(b"\n", 0, error.start)
        raise UserError(f"{path}, line {line} is not text in {error.encoding}. {_CURE}") from None


def _is_utf8(content: bytes) -> bool:
    return len(content.decode(errors="ignore").encode()) == len(content)


def _detect(content: bytes, path: Path) -> str:
    # Plain ASCII lines say nothing of a code page, and many of them drown the few that do.
    lines = [line for line in content.splitlines(keepends=True) if not line.isascii()]
    sample = content if b"\0" in content[:200] else b"".join(lines)
    # Only a Latin script has its accents and signs one at a time, as in "°C".
    scripts = _LATIN + _OTHER_SCRIPTS if re.search(rb"[\x80-\xff]{2}", sample) else _LATIN
    guess = chardet.detect(sample, include_encodings=_UNICODE + scripts, compat_names=False)
    encoding = guess["encoding"]
    if encoding is None or encoding == "ascii":
        return "utf-8"
    if encoding.startswith("utf"):
        return encoding
    in_utf8 = sum(map(_is_utf8, lines))
    # By chance, up to a fifth of the lines of a double-byte encoding are valid UTF-8 too.
    if in_utf8 > (0 if encoding == "cp1252" else 0.3 * len(lines)):
        return "utf-8"  # a mix of two encodings, which fails at its first stray line
    if guess["confidence"] < LEAST_CONFIDENCE and scripts == _LATIN:
        encoding = "cp1252"  # a few signs, with no word to judge them by
    elif guess["confidence"] < LEAST_CONFIDENCE:
        raise UserError(f"{path} is not UTF-8, and its encoding cannot be told. {_CURE}")
    log.warning(f"{path} is not UTF-8. It was read as {encoding}; --set encoding names another.")
    return encoding
