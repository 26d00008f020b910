"""Files of pen strokes: UNIPEN and InkML."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from netloupe.data.examples import Example
from netloupe.data.files import read_text, walk
from netloupe.data.folders import suffix
from netloupe.errors import UserError, listing, log

SUFFIXES = {".inkml", ".dat", ".unp", ".unipen", ".tra", ".tes"}
Stroke = NDArray[np.float64]
"""(points, 2), with y upward."""

_KEYWORD = re.compile(r"(?m)^\.([A-Z_]+)")
_SEGMENT = re.compile(r'\s*(\S+)(?:\s+(\S+))?(?:\s+[^\s"]+)?(?:\s+"((?:[^"\\]|\\.)*)")?\s*')
_RANGE = re.compile(r"(\d{1,9})(?::(\d{1,9}))?(?:-(\d{1,9})(?::(\d{1,9}))?)?")
_VALUE = re.compile(r"""([!'"]?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[TF*?])""")
_ID = "{http://www.w3.org/XML/1998/namespace}id"


class Ink(str):
    """Strokes from a file, under the name of where they are."""

    strokes: list[Stroke]

    @classmethod
    def of(cls, source: str, strokes: list[Stroke]) -> Ink:
        ink = cls(source)
        ink.strokes = strokes
        return ink


class _Block(NamedTuple):
    points: Stroke
    is_down: bool


def _unipen(path: Path, level: int) -> Iterator[Example]:
    """Segments name blocks of points by number. Pen-up blocks count too, if they hold any."""
    _, *parts = _KEYWORD.split(text := read_text(path))
    blocks: list[_Block] = []
    segments: list[tuple[str, re.Match[str], list[_Block], str]] = []
    axes, levels, writer, line = ["X", "Y"], list[str](), str(path), 1 + _.count("\n")
    for keyword, body in zip(parts[::2], parts[1::2], strict=True):
        where, line = f"{path}, line {line}", line + body.count("\n")
        if keyword in ("PEN_DOWN", "PEN_UP") and body.strip():
            try:
                points = np.array(body.split(), float).reshape(-1, len(axes))
                blocks.append(
                    _Block(points[:, [axes.index(a) for a in "XY"]], keyword == "PEN_DOWN")
                )
            except ValueError:
                raise UserError(
                    f"{where}: each point must be the numbers {' '.join(axes)}."
                ) from None
        elif keyword == "SEGMENT":
            if not (found := _SEGMENT.fullmatch(body)):
                raise UserError(f'{where} should be like: .SEGMENT WORD 3-7 OK "label"')
            segments.append((where, found, blocks, writer))
        elif keyword == "COORD":
            axes = body.split()
        elif keyword == "HIERARCHY":
            levels = body.split()
        elif keyword == "WRITER_ID":
            writer = body.strip()
        elif keyword == "START_SET" and blocks:
            blocks = []
    if not segments:
        if ".PEN_DOWN" not in text:
            raise UserError(f"{path} is not UNIPEN: it has no .PEN_DOWN.")
        yield _example(str(path), [block.points for block in blocks if block.is_down], None, writer)
        return
    used = Counter(found[1] for _, found, *_ in segments)
    wanted = ([name for name in levels if name in used] or [used.most_common(1)[0][0]])[level]
    for where, found, blocks, writer in segments:
        if found[1] == wanted:
            label = found[3] and re.sub(r"\\(.)", r"\1", found[3])
            yield _example(where, list(_delineated(where, found[2] or "", blocks)), label, writer)


def _delineated(where: str, ranges: str, blocks: list[_Block]) -> Iterator[Stroke]:
    """A range is BLOCK[:POINT][-BLOCK[:POINT]], with both ends included."""
    for part in ranges.split(","):
        if not (found := _RANGE.fullmatch(part)) or int(found[3] or found[1]) >= len(blocks):
            raise UserError(f"{where} names the strokes {part!r}, and there are {len(blocks)}.")
        first, last = int(found[1]), int(found[3] or found[1])
        for i in range(first, last + 1):
            start = int(found[2] or 0) if i == first else 0
            stop = int(found[4]) + 1 if i == last and found[4] else None
            yield from [blocks[i].points[start:stop]] * blocks[i].is_down


def _trace(text: str, axes: list[int]) -> Stroke:
    """A value after ' is a difference, and after " a second one. That holds until the next mark."""
    points, marks, place, pace = [], ["!", "!"], [0.0, 0.0], [0.0, 0.0]
    for point in filter(str.strip, text.split(",")):
        values = _VALUE.findall(point)
        for i, (mark, value) in enumerate(values[axis] for axis in axes):
            marks[i], number = mark or marks[i], float(value)
            pace[i] = {"!": number - place[i], "'": number, '"': pace[i] + number}[marks[i]]
            place[i] += pace[i]
        points.append((place[0], -place[1]))  # InkML's y runs downward
    return np.array(points).reshape(-1, 2)


def _inkml(path: Path, level: int) -> Iterator[Example]:
    """The whole ink, or with `level` -1 or no label of its own, its labelled groups."""
    try:
        root = ElementTree.parse(path).getroot()
        channels = [channel.get("name") for channel in root.iterfind(".//{*}channel")] or ["X", "Y"]
        axes = [channels.index(axis) for axis in "XY"]
        traces = {
            trace: _trace(trace.text or "", axes)
            for trace in root.iterfind(".//{*}trace")
            if trace.get("type") != "penUp"
        }
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path} cannot be read as InkML: {error}.") from None
    named = {trace.get(_ID, trace.get("id")): points for trace, points in traces.items()}

    def note(element: Any, *types: str) -> str | None:
        notes = (n for n in element.iterfind("{*}annotation") if n.get("type", "").lower() in types)
        return next(((n.text or "").strip() for n in notes), None)

    def label(element: Any) -> str | None:
        return note(element, "truth", "label", "transcription")

    groups = [g for g in root.iterfind(".//{*}traceGroup") if g.find("{*}traceGroup") is None]
    groups, writer = [group for group in groups if label(group)], note(root, "writer")
    if not groups or (label(root) and not level):
        yield _example(str(path), list(traces.values()), label(root), writer)
        return
    for number, group in enumerate(groups, start=1):
        views = [
            view.get("traceDataRef", "").lstrip("#") for view in group.iterfind("{*}traceView")
        ]
        if lost := [name for name in views if name not in named]:
            raise UserError(f"{path}, group {number} names traces that it lacks: {listing(lost)}.")
        strokes = [*(traces[t] for t in group if t in traces), *(named[name] for name in views)]
        yield _example(f"{path}, group {number}", strokes, label(group), writer)


def _example(source: str, strokes: list[Stroke], label: str | None, writer: str | None) -> Example:
    return Example(Ink.of(source, strokes), label, source, writer)


def find_ink(data: Path, level: int) -> list[Example]:
    """All that a file or folder holds, labelled or not. `level` is 0 for the largest segments."""
    if not data.exists():
        raise UserError(f"{data} does not exist. Check the path.")
    paths = [Path(p) for p in walk(data) if suffix(p) in SUFFIXES] if data.is_dir() else [data]
    if not paths:
        raise UserError(f"{data} has no UNIPEN or InkML files in or below it.")
    found: list[Example] = []
    problems = []
    for path in paths:
        try:
            found += list((_inkml if suffix(path.name) == ".inkml" else _unipen)(path, level))
        except UserError as error:
            problems.append(error)
    if problems and not found:
        raise problems[0]
    for problem in problems:
        log.warning(f"Left out: {problem}")
    return found


def _labelled(data: Path, found: list[Example], *columns: str | None) -> list[Example]:
    if any(columns):
        raise UserError(f"{data} has no columns: leave out --input and --target.")
    labelled = [example for example in found if example.target is not None]
    if not any(example.target for example in labelled):
        raise UserError(f"{data} has no labelled strokes. Label them, or use class folders.")
    if bare := [example.source for example in found if example.target is None]:
        log.warning(f"Left out, as they have no label: {listing(bare, 3, '; ')}")
    return labelled


def read_words(data: Path, *columns: str | None) -> list[Example]:
    return _labelled(data, find_ink(data, 0), *columns)


def read_characters(data: Path, *columns: str | None) -> list[Example]:
    """Files without labels of their own take the name of their class folder."""
    found = find_ink(data, -1)
    for i, example in enumerate(found if data.is_dir() else ()):
        if not example.target and (folders := Path(example.source).relative_to(data).parts[:-1]):
            found[i] = example._replace(target=folders[0])
    return _labelled(data, found, *columns)
