"""Reading UNIPEN files, in which segments name blocks of points by their numbers."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netloupe.data.examples import Example
from netloupe.data.files import DEEPEST, read_text
from netloupe.data.ink.strokes import Stroke, ink_example
from netloupe.errors import UserError, listing

MOST_INCLUDES = 10_000  # for one file, with those of the files that it includes

_KEYWORD = re.compile(r"(?m)^\.([A-Z_]+)")
_SEGMENT = re.compile(r'\s*(\S+)(?:\s+(\S+))?(?:\s+[^\s"]+)?(?:\s+"((?:[^"\\]|\\.)*)")?\s*')
_RANGE = re.compile(r"(\d{1,9})(?::(\d{1,9}))?(?:-(\d{1,9})(?::(\d{1,9}))?)?")
_PenBlock = tuple[Stroke | UserError, bool]  # the points, and whether the pen is down


class _PenSegment(NamedTuple):
    where: str
    level: str
    ranges: str
    label: str | None
    blocks: list[_PenBlock]
    writer: str


class UnipenScanner:
    """Splits a file into statements, following `.INCLUDE` to files inside or beside the `data`."""

    def __init__(self, data: Path) -> None:
        self.data, self.bound = data, Path(os.path.abspath(data)).parent
        self.used = set[Path]()  # the included files, and any `include` folder with one
        self.includes = 0

    def scan(self, path: Path, above: Sequence[Path] = ()) -> Iterator[tuple[str, str, str]]:
        """Yield each keyword with its text and place. `.INCLUDE` stays only if it is not found."""
        if path.resolve() in above or len(above) > DEEPEST:
            raise UserError(f"{path} includes itself. Remove that .INCLUDE.")
        preamble, *parts = _KEYWORD.split(read_text(path))
        line = 1 + preamble.count("\n")
        for keyword, body in zip(parts[::2], parts[1::2], strict=True):
            where, line = f"{path}, line {line}", line + body.count("\n")
            if keyword == "INCLUDE":
                body = body.strip().partition("\n")[0].strip('" \t')
                if included := self._find(body, path):
                    self.includes += 1
                    if self.includes > MOST_INCLUDES:
                        raise UserError(f"{where} is past the limit of {MOST_INCLUDES:,} includes.")
                    yield from self.scan(included, (*above, path.resolve()))
                    continue
            yield keyword, body, where

    def _find(self, name: str, including: Path) -> Path | None:
        """Look beside the including file and above it, and in UNIPEN's own `include` folder."""
        if os.path.isabs(name) or "\0" in name:
            return None
        for folder in Path(os.path.abspath(including)).parents:
            for base in (folder, folder / "include") if folder.is_relative_to(self.bound) else ():
                path = Path(os.path.abspath(base / name))
                real = Path(os.path.realpath(path))
                is_inside = any(real.is_relative_to(p.resolve()) for p in (self.bound, self.data))
                if is_inside and os.path.isfile(path):
                    self.used.add(path if base == folder else base)
                    return path
        return None


def read_unipen(path: Path, level: int, scanner: UnipenScanner) -> list[Example]:
    """Return the segments of one `level` of the hierarchy, or the whole ink if there are none."""
    blocks: list[_PenBlock] = []  # pen-up blocks have numbers too, if they hold any points
    segments: list[_PenSegment] = []
    axes, levels, writer = ["X", "Y"], list[str](), str(path)
    missing, has_axes = "", False
    for keyword, body, where in scanner.scan(path):
        if keyword in ("PEN_DOWN", "PEN_UP") and body.strip():
            if missing and not has_axes and len(body.strip().partition("\n")[0].split()) != 2:
                raise UserError(missing)  # its .COORD would have said what the numbers are
            blocks.append((_points(where, body, axes), keyword == "PEN_DOWN"))
        elif keyword == "SEGMENT":
            if not (match := _SEGMENT.fullmatch(body)):
                raise UserError(f'{where} should be like: .SEGMENT WORD 3-7 OK "label"')
            label = match[3] and re.sub(r"\\(.)", r"\1", match[3])
            segments.append(_PenSegment(where, match[1], match[2] or "", label, blocks, writer))
        elif keyword == "COORD":
            axes, has_axes = body.split(), True
        elif keyword == "HIERARCHY":
            levels = body.split()
        elif keyword == "WRITER_ID":
            writer = body.strip()
        elif keyword == "START_SET" and blocks:
            blocks = []
        elif keyword == "INCLUDE":  # often a mere header, so it matters only if something lacks
            missing = (
                f"{where} includes {body[:200]}, which is not a relative path to a file in or "
                f"below {scanner.bound}. Copy it there."
            )
    if not segments:
        if not blocks:
            raise UserError(missing or f"{path} is not UNIPEN: it has no .PEN_DOWN with points.")
        whole = _PenSegment(str(path), "", f"0-{len(blocks) - 1}", None, blocks, writer)
        return [_example(whole)]
    wanted = _levels(path, segments, levels)[level]
    segments = [segment for segment in segments if segment.level == wanted]
    try:
        return list(map(_example, segments))
    except UserError as error:  # if one segment's numbers are off, the others' may be too
        problem = UserError(missing) if missing else error
        return [Example(problem, s.label, s.where, s.writer) for s in segments]


def _points(where: str, body: str, axes: list[str]) -> Stroke | UserError:
    try:
        return np.array(body.split(), float).reshape(-1, len(axes))[:, list(map(axes.index, "XY"))]
    except ValueError:
        return UserError(f"{where}: each point must be the numbers {' '.join(axes)}.")


def _levels(path: Path, segments: list[_PenSegment], hierarchy: list[str]) -> list[str]:
    """Return the levels that have segments, from the largest to the smallest."""
    used = list(dict.fromkeys(segment.level for segment in segments))
    if ordered := [name for name in hierarchy if name in used]:
        return ordered
    if len(used) > 1:
        raise UserError(
            f"{path} has segments of {listing(used)}. List them from the largest to the smallest "
            "in a line such as: .HIERARCHY WORD CHARACTER"
        )
    return used


def _example(segment: _PenSegment) -> Example:
    """Gather a segment's strokes. A range is BLOCK[:POINT][-BLOCK[:POINT]], ends included."""
    where, _, ranges, label, blocks, writer = segment
    strokes = []
    for part in ranges.split(","):
        if not (match := _RANGE.fullmatch(part)) or int(match[3] or match[1]) >= len(blocks):
            raise UserError(f"{where} names the strokes {part!r}, and there are {len(blocks)}.")
        first, last = int(match[1]), int(match[3] or match[1])
        for i in range(first, last + 1):
            points, is_down = blocks[i]
            if isinstance(points, UserError):
                return Example(points, label, where, writer)
            start = int(match[2] or 0) if i == first else 0
            stop = int(match[4]) + 1 if i == last and match[4] else None
            if is_down:
                strokes.append(points[start:stop])
    return ink_example(where, strokes, label, writer)
