"""Games of Go, and the two ways to write one: SGF, and moves as GTP spells them."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from netloupe.data.examples import Example
from netloupe.data.files import cannot_open, files_below
from netloupe.data.go.events import BLACK, EMPTY, PASS, WHITE, Event, Events
from netloupe.data.unreadable import Sourced
from netloupe.errors import UserError, extra, listing

SUFFIXES = frozenset({".sgf"})
SIZES = range(5, 20)
LONGEST = 5000  # events in a game
COLUMNS = "ABCDEFGHJKLMNOPQRST"
MOVES = {"B": BLACK, "W": WHITE}
SETUPS = {"AE": EMPTY, "AB": BLACK, "AW": WHITE}
# In GBK, Big5 and Shift JIS a name can end in the byte of a backslash, which escapes nothing.
_FALSE_ESCAPE = re.compile(rb"(?<=[\x81-\xfe])\\(?=\]\s*(?:[;()]|[A-Z]{2}\[|[BW]\[))")
_ROOT = re.compile(rb"\(\s*;(?=[^;]*?(?<![A-Z])(?:GM|FF|SZ)\[)")  # starts a game, not a variation


@dataclass(frozen=True, eq=False)
class Game:
    size: int
    events: Events
    source: str = "The game"
    next: int = EMPTY  # the colour to move at its end, where the record says so

    @classmethod
    def of(cls, size: int, events: Iterable[Event], *rest: Any) -> Self:
        game = cls(size, np.array(list(events), np.int16).reshape(-1, 3), *rest)
        if len(game.events) > LONGEST:
            raise UserError(f"{game.source} has more than {LONGEST:,} moves.")
        return game

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.events.tobytes()).digest()[:12]

    def mover(self, count: int) -> int:
        """Return the colour to move after `count` events. White starts a handicap game."""
        if count < len(self.events):
            return int(self.events[count, 0])
        if self.next or not count:
            return self.next or BLACK
        colours, _, is_move = self.events.T
        if is_move.any():
            return BLACK + WHITE - int(colours[is_move > 0][-1])
        return BLACK if WHITE in colours else WHITE

    def fault(self) -> tuple[int, str]:
        """Return how many events are legal, and what is wrong with the next one if there is one."""
        from netloupe.data.go import rules

        count, fault = rules.first_fault(self.events, self.size)
        if not fault:
            return count, ""
        number, point = self.events[: count + 1, 2].sum(), self.events[count, 1]
        return count, f"move {number}, {vertices(self.size)[point]}, {rules.FAULTS[fault]}"

    def checked(self) -> Self:
        if problem := self.fault()[1]:
            raise UserError(f"{self.source}: {problem}.")
        return self


@cache
def vertices(size: int) -> list[str]:
    """Return each point's name, followed by that of PASS."""
    return [f"{x}{size - row}" for row in range(size) for x in COLUMNS[:size]] + ["pass"]


@cache
def point_of(vertex: str, size: int) -> int:
    if vertex.upper() == "PASS":
        return PASS
    if vertex.upper() not in vertices(size):
        raise UserError(
            f"{vertex[:40]!r} is not a point of a {size}×{size} board, such as D4, nor pass."
        )
    return vertices(size).index(vertex.upper())


def from_moves(text: str, size: int) -> Game:
    """Read moves such as `Q16 D4 pass`.

    `W:D4` plays out of turn, `AB:D4` sets a stone up, and `PL:W` says that White is to play.
    """
    events: list[Event] = []
    turn, has_white, to_move = BLACK, False, EMPTY
    for word in re.findall(r"[^\s,;]+", text)[: LONGEST + 1]:
        prefix, _, vertex = word.rpartition(":")
        prefix = prefix.upper()
        if prefix == "PL" and vertex.upper() in MOVES:
            turn = to_move = MOVES[vertex.upper()]
            continue
        point = point_of(vertex if prefix in ("", *MOVES, *SETUPS) else word, size)
        if prefix in SETUPS:
            events.append((SETUPS[prefix], point, False))
            has_white |= prefix == "AW"
            if not to_move and not any(event[2] for event in events):
                turn = BLACK if has_white else WHITE
        else:
            events.append((MOVES.get(prefix, turn), point, True))
            turn, to_move = BLACK + WHITE - events[-1][0], EMPTY
    return Game.of(size, events, Game.source, to_move).checked()


def to_moves(game: Game, count: int) -> str:
    """Write the first events, and whose turn it then is, as `from_moves` reads them."""
    words, turn = [], BLACK
    for colour, point, is_move in game.events[:count].tolist():
        names = MOVES if is_move else SETUPS
        prefix = next(f"{name}:" for name in names if names[name] == colour)
        words.append(("" if is_move and colour == turn else prefix) + vertices(game.size)[point])
        turn = BLACK + WHITE - colour if is_move else EMPTY
    if (mover := game.mover(count)) != Game(game.size, game.events[:count]).mover(count):
        words.append("PL:B" if mover == BLACK else "PL:W")
    return " ".join(words)


@cache
def _coordinates(size: int) -> dict[bytes, int]:
    places = {bytes([97 + i % size, 97 + i // size]): i for i in range(size * size)}
    return places | {b"": PASS, b"tt": PASS}


def from_sgf(content: bytes, name: str) -> Iterator[Game | Sourced]:
    """Yield the main line of each game in a file, or its error. Names are never decoded."""
    grammar = extra("sgfmill.sgf_grammar", "go")
    content = _FALSE_ESCAPE.sub(b"", content)
    try:
        trees = grammar.parse_sgf_collection(content)
    except ValueError:
        trees = list(_salvaged(grammar, content))
    for number, tree in enumerate(trees, start=1):
        source = f"{name}, game {number}" if len(trees) > 1 else name
        try:
            if tree is None:
                raise UserError(f"{source} is damaged, or not SGF.")
            yield _game(list(grammar.main_sequence_iter(tree)), source)
        except UserError as error:
            yield Sourced.of(source, error)


def _salvaged(grammar: Any, content: bytes) -> Iterator[Any]:
    """Yield the tree of each game in a damaged collection, or None for a damaged game."""
    starts = [root.start() for root in _ROOT.finditer(content)]
    if not starts or re.search(rb"\(\s*;", content[: starts[0]]):
        starts.insert(0, 0)
    for start, end in pairwise([*starts, len(content)]):
        rest = content[start:end]
        while True:  # a game without GM, FF or SZ lies in the same stretch as the one before
            stop = grammar.tokenise(rest)[1]
            try:
                yield grammar.parse_sgf_game(rest[:stop])
            except ValueError:
                yield None
                break
            if not re.search(rb"\(\s*;", rest := rest[stop:]):
                break


def _game(nodes: list[dict[str, list[bytes]]], source: str) -> Game:
    code, written = (nodes[0].get(k, [b""])[0].strip().decode("latin-1") for k in ("GM", "SZ"))
    if code not in ("", "1"):
        raise UserError(f"{source} records a game other than Go.")
    sides = {side.strip() for side in (written or "19").split(":")}
    if len(sides) > 1 or not sides <= set(map(str, SIZES)):
        raise UserError(
            f"{source} has a board of size {written[:20]}. Square ones of {SIZES[0]} to "
            f"{SIZES[-1]} can be read."
        )
    size, events, to_move = int(sides.pop()), list[Event](), EMPTY
    points = _coordinates(size)
    try:
        for node in nodes:
            for key in () if node.keys() <= MOVES.keys() else SETUPS:
                for value in node.get(key, ()):
                    ends = [points[end.strip().lower()] for end in value.split(b":")]
                    events += [(SETUPS[key], point, False) for point in _rectangle(ends, size)]
            for key, colour in MOVES.items():
                if key in node:
                    events.append((colour, points[node[key][0].strip().lower()], True))
                    to_move = EMPTY
            if "PL" in node:
                to_move = MOVES.get(node["PL"][0].decode("latin-1").upper(), EMPTY)
            if len(events) > LONGEST:
                break
    except KeyError as error:
        number, point = 1 + sum(e[2] for e in events), error.args[0][:20].decode("latin-1")
        raise UserError(f"{source}: at move {number}, [{point}] is off the board.") from None
    handicap = nodes[0].get("HA", [b""])[0].strip()
    if re.fullmatch(rb"[2-9]", handicap) and events and events[0][::2] == (WHITE, True):
        problem = "has a handicap, and no AB to say where its stones are"
        raise UserError(f"{source} {problem}. Add that.")
    return Game.of(size, events, source, to_move)


def _rectangle(ends: list[int], size: int) -> list[int]:
    if PASS in ends:
        return []
    rows, columns = zip(*(divmod(end, size) for end in ends), strict=True)
    across = range(min(columns), max(columns) + 1)
    return [row * size + x for row in range(min(rows), max(rows) + 1) for x in across]


def in_file(path: str) -> list[Game | Sourced]:
    try:
        return list(from_sgf(Path(path).read_bytes(), path))
    except OSError as error:
        return [Sourced.of(path, cannot_open(path, error))]


def games_in(data: Path) -> Iterator[Game | Sourced]:
    """Yield the games of a file, or of the SGF files in and below a folder."""
    for path in files_below(data, SUFFIXES, ".sgf files"):
        yield from in_file(path)


def read_games(data: Path) -> list[Example]:
    """Return an example for each game, which may be the error that says why it is unreadable."""
    examples = [
        Example(g.value, None, str(g)) if isinstance(g, Sourced) else Example(g, None, g.source)
        for g in games_in(data)
    ]
    if all(isinstance(example.input, UserError) for example in examples):
        problems = listing([example.input for example in examples], 3, " ")
        raise UserError(f"No game in {data} can be read: {problems}")
    return examples
