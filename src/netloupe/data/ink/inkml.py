"""Reading InkML files, in which groups hold traces or views of them."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from netloupe.data.examples import Example
from netloupe.data.files import DEEPEST
from netloupe.data.ink.strokes import Stroke, ink_example
from netloupe.errors import UserError

MOST_VISITS = 1_000_000  # to elements, as views of views can multiply a small file

_VALUE = re.compile(r"""([!'"]?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[TF*?])""")
_ID = "{http://www.w3.org/XML/1998/namespace}id"
_LABELS = "truth", "label", "transcription"


def read_inkml(path: Path, level: int) -> list[Example]:
    """Return the whole ink, or with `level` -1 or no label of its own, its smallest groups."""
    try:
        root = ElementTree.parse(path).getroot()
        traces, writer = _Traces(root), _note(root, "writer")
        groups = [group for child in root for group in _groups(child)]
        label = _note(root, *_LABELS)
        if not any(_note(group, *_LABELS) for group in groups) or (label and not level):
            return [ink_example(str(path), traces.whole(), label, writer)]
    except (ElementTree.ParseError, ValueError, LookupError, RecursionError) as error:
        raise UserError(f"{path} cannot be read as InkML: {error}.") from None
    examples = []
    for number, group in enumerate(groups, start=1):
        source, label = f"{path}, group {number}", _note(group, *_LABELS) or None
        try:
            examples.append(ink_example(source, _flat(traces.tree(group)), label, writer))
        except ValueError as error:
            problem = UserError(f"{source} cannot be read as InkML: {error}.")
            examples.append(Example(problem, label, source, writer))
    return examples


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _note(element: Element, *types: str) -> str | None:
    notes = (n for n in element.iterfind("{*}annotation") if n.get("type", "").lower() in types)
    return next(((note.text or "").strip() for note in notes), None)


def _groups(element: Element) -> Iterator[Element]:
    """Yield the outermost groups with no labelled group in them. Definitions need a label."""
    if any(_note(group, *_LABELS) for group in element.iterfind(".//{*}traceGroup")):
        for child in element:
            for group in _groups(child):
                if _tag(element) != "definitions" or _note(group, *_LABELS):
                    yield group
    elif _tag(element) == "traceGroup":
        yield element


Tree = Stroke | list["Tree"]
"""A trace's points, or the members of a group."""


class _Traces:
    def __init__(self, root: Element) -> None:
        _refuse_a_transform(root)
        self.root, self.visits, axes = root, 0, _axes(root)
        self.named = {element.get(_ID, element.get("id")): element for element in root.iter()}
        self.named |= {e.get(_ID, e.get("id")): e for e in root.iterfind(".//{*}trace")}
        self.points = {
            trace: _points("" if trace.get("type") == "penUp" else trace.text or "", axes)
            for trace in root.iterfind(".//{*}trace")
        }

    def whole(self) -> list[Stroke]:
        """Return every trace once. Those that are only defined show where a view uses them."""
        defined = set(self.root.iterfind("{*}definitions//{*}trace"))
        drawn = [points for trace, points in self.points.items() if trace not in defined]
        return _flat(list(drawn) or self.tree(self.root))

    def tree(self, element: Element, depth: int = 0) -> Tree:
        self.visits += 1
        if depth > DEEPEST or self.visits > MOST_VISITS:
            raise ValueError("its views refer to themselves, or to too many others")
        if element in self.points:
            return self.points[element]
        if _tag(element) != "traceView" or (name := element.get("traceDataRef")) is None:
            members = (e for e in element if _tag(e) in ("trace", "traceGroup", "traceView"))
            return [self.tree(member, depth + 1) for member in members]
        if (target := self.named.get(name.lstrip("#"))) is None:
            raise ValueError(f"it lacks the trace {name}")
        ends = ([int(n) for n in element.get(end, "").split(":") if n] for end in ("from", "to"))
        return _between(self.tree(target, depth + 1), *ends)


def _between(tree: Tree, first: list[int], last: list[int]) -> Tree:
    """Select a view's range. Each end has an index from 1 for each level, and is included."""
    if not first and not last:
        return tree
    start, stop = first[0] if first else 1, last[0] if last else len(tree)
    is_too_deep = not isinstance(tree, list) and bool(first[1:] or last[1:])
    if len(tree) and (is_too_deep or not 1 <= start <= stop <= len(tree)):
        raise ValueError(f"a view asks for {start} to {stop} of {len(tree)} points or traces")
    if not isinstance(tree, list):
        return tree[start - 1 : stop]
    return [
        _between(member, first[1:] if n == start else [], last[1:] if n == stop else [])
        for n, member in enumerate(tree[start - 1 : stop], start)
    ]


def _flat(tree: Tree) -> list[Stroke]:
    if isinstance(tree, list):
        return [stroke for member in tree for stroke in _flat(member)]
    return [tree] if len(tree) else []


def _axes(root: Element) -> tuple[tuple[int, int], ...]:
    """Return the place of X and of Y among a point's values, and the sign that each needs."""
    layouts = set()
    for parent in root.iterfind(".//{*}channel/.."):
        channels = parent.findall("{*}channel")
        names = [channel.get("name") for channel in channels]
        if {"X", "Y"} <= set(names):
            x, y = map(names.index, "XY")
            across, down = (-1 if channels[i].get("orientation") == "-ve" else 1 for i in (x, y))
            layouts.add(((x, across), (y, -down)))  # InkML's y runs downward
    if len(layouts) > 1:
        raise ValueError("its trace formats differ in X and Y; save it with one format")
    if not layouts and root.find(".//{*}channel") is not None:
        raise ValueError("it has no channels X and Y")
    return layouts.pop() if layouts else ((0, 1), (1, -1))


def _refuse_a_transform(root: Element) -> None:
    """Refuse a transform that turns or distorts the writing. Moving and scaling it do no harm."""
    for mapping in root.iterfind(".//{*}canvasTransform/{*}mapping"):
        matrix = mapping.findtext("{*}affine") or mapping.findtext("{*}matrix") or ""
        corner = [[float(n) for n in row.split()[:2]] for row in matrix.split(",")[:2]]
        scale = corner[0][0] if corner[0] else 0.0
        is_harmless = scale > 0 and corner == [[scale, 0], [0, scale]]
        if mapping.get("type", "unknown") not in ("identity", "unknown") and not is_harmless:
            raise ValueError("its canvasTransform turns or distorts it; apply that to the traces")


def _points(text: str, axes: tuple[tuple[int, int], ...]) -> Stroke:
    """Read a trace. After the mark ' values are differences, and after " second differences."""
    points, marks, place, pace = [], ["!", "!"], [0.0, 0.0], [0.0, 0.0]
    for point in filter(str.strip, text.split(",")):
        values = _VALUE.findall(point)
        for i, (mark, value) in enumerate(values[axis] for axis, _ in axes):
            marks[i], number = mark or marks[i], float(value)
            pace[i] = {"!": number - place[i], "'": number, '"': pace[i] + number}[marks[i]]
            place[i] += pace[i]
        points.append(place.copy())
    signs = np.array([sign for _, sign in axes], float)
    stroke: Stroke = np.array(points, float).reshape(-1, 2) * signs
    return stroke
