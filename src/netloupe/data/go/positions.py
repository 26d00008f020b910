"""Go positions as a modality. Their planes are made for each batch, and never stored."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from netloupe.data.batching import Gathered, Rows
from netloupe.data.display import InputForm
from netloupe.data.examples import Example
from netloupe.data.files import read_lines, suffix
from netloupe.data.go import games
from netloupe.data.go.events import BLACK, PASS, WHITE
from netloupe.data.go.games import Game, vertices
from netloupe.data.image.readers import data_url
from netloupe.data.modality import Modality, Rendering
from netloupe.data.request import Frame, Request, Source
from netloupe.data.unreadable import UNKNOWN, Sourced, are_too_many, raise_if_unreadable
from netloupe.errors import UserError, listing, log
from netloupe.settings import Options
from netloupe.storage import stored

FEATURES = {
    "Stone colour": ("mover", "opponent", "empty"),
    "Ones": ("",),
    **dict.fromkeys(
        ("Turns since", "Liberties", "Capture size", "Self-atari size", "Liberties after move"),
        (*"1234567", "8 or more"),
    ),
    **dict.fromkeys(("Ladder capture", "Ladder escape", "Sensibleness", "Zeros"), ("",)),
}
PLANES = [(feature, value) for feature, values in FEATURES.items() for value in values]
SENSIBLE = PLANES.index(("Sensibleness", ""))
LAST_MOVES = [PLANES.index(("Turns since", age)) for age in "12"]
FEW = 3  # games to hold out


class Position(NamedTuple):
    game: Game
    played: int  # events

    @property
    def mover(self) -> int:
        return self.game.mover(self.played)

    @property
    def last(self) -> int | None:
        """The point of the last move, if that is what happened last."""
        _, point, is_move = self.game.events[self.played - 1] if self.played else (0, 0, 0)
        return int(point) if is_move else None

    def planes(self) -> NDArray[np.uint8]:
        """Return (rows, columns, 48)"""
        from netloupe.data.go.planes import fill

        size = self.game.size
        planes = np.zeros((size * size, len(PLANES)), np.uint8)
        fill(self.game.events[: self.played], size, self.mover, planes)
        return planes.reshape(size, size, -1)

    def stones(self) -> NDArray[np.uint8]:
        """Return (rows, columns) colours."""
        planes, mover = self.planes(), self.mover
        return planes[..., 0] * mover + planes[..., 1] * (BLACK + WHITE - mover)


def at_end(game: Game) -> Position:
    return Position(game, len(game.events))


@dataclass(frozen=True)
class Positions(Modality[Position]):
    name: ClassVar[str] = "go"
    noun: ClassVar[str] = "positions"
    split_rule: ClassVar[str] = "in whole games, or from the end of a single game"
    tensors: ClassVar[tuple[str, ...]] = ("planes",)
    is_sequence: ClassVar[bool] = False
    planes_are_colours: ClassVar[bool] = False

    size: int = stored("size", default=19)
    # as the user asked, and as runs of format 1 do
    leaves_out_other_sizes: bool = stored("leaves_out_other_sizes", default=True)

    @classmethod
    def infer(cls, inputs: Sequence[Any], options: Options) -> Self:
        """Take the size of board that nearly all games have, and stop if many are unreadable.

        That is judged here, by games, as a lost game is only one example among the positions.
        """
        sizes = Counter(game.size for game in inputs if isinstance(game, Game))
        size = options.get("board", max(sizes, key=sizes.__getitem__, default=cls.size))
        if "board" not in options and are_too_many(sizes.total() - sizes[size], len(inputs)):
            counts = listing([f"{count} of size {side}" for side, count in sizes.most_common()])
            raise UserError(
                f"A run plays on one size of board, and the games are {counts}. Choose one, as "
                f"with --set board={size}."
            )
        modality = cls(size, "board" in options)
        wanted = [game for game in inputs if modality._is_wanted(game)]
        problems = [problem for game in wanted if (problem := modality._legal_part(game)[1])]
        if are_too_many(len(problems), len(wanted)):
            named = listing(problems, 10, "\n  ")
            raise UserError(
                f"{len(problems)} of the {len(wanted)} games cannot be read. Repair or remove "
                f"them:\n  {named}"
            )
        return modality

    def _is_wanted(self, game: Game | UserError) -> bool:
        is_other = isinstance(game, Game) and game.size != self.size
        return not (is_other and self.leaves_out_other_sizes)

    def _other_size(self, game: Game) -> UserError:
        return UserError(
            f"{game.source} has a board of size {game.size}, and this run plays on {self.size}."
        )

    def _legal_part(self, game: Game | UserError) -> tuple[Game | None, UserError | None]:
        """Return what can be used of a game, and why the rest cannot."""
        if isinstance(game, UserError):
            return None, game
        if game.size != self.size:
            return None, self._other_size(game)
        count, fault = game.fault()
        if not fault:
            return game, None
        problem = UserError(f"{game.source} from an illegal move on: {fault}.")
        return Game(game.size, game.events[:count], game.source), problem

    def cut_records(self, found: list[Example]) -> list[Example]:
        """Return the position before each move that is not a pass, and then what is unreadable.

        Copies of a game are one group.
        """
        examples, unreadable, names = [], [], vertices(self.size)
        if others := [
            f"{e.source} ({e.input.size})" for e in found if not self._is_wanted(e.input)
        ]:
            log.warning(f"Left out, as their boards are not of size {self.size}: {listing(others)}")
        for record in (example for example in found if self._is_wanted(example.input)):
            game, problem = self._legal_part(record.input)
            if problem:
                unreadable.append(Example(problem, UNKNOWN, record.source))
            if game:
                examples += [
                    Example(Position(game, i), names[point], record.source, game.digest)
                    for i, (_, point, is_move) in enumerate(game.events.tolist())
                    if is_move and point != PASS
                ]
        if not examples:
            raise UserError(f"No game there has a move on a board of size {self.size}.")
        return examples + unreadable

    def find_inputs(self, data: Source, request: Request) -> list[Any] | None:
        """Each game in SGF files, or each line of a text file of moves."""
        if isinstance(data, Frame):
            return None
        if data.is_file() and suffix(data.name) == ".txt":
            return list(read_lines(data, request.format.encoding))
        in_files = games.games_in(data)
        return [Sourced.of(g.source, g) if isinstance(g, Game) else g for g in in_files]

    def split(
        self, examples: Sequence[Example], share: float
    ) -> tuple[list[int], list[int]] | None:
        """Of a few games, whole ones are held out, and of a single game its end."""
        digests = sorted({example.input.game.digest for example in examples})
        if len(digests) * share >= FEW:
            return None
        held, last = digests[: max(1, round(share * len(digests)))], 0.0
        if len(held) == len(digests):
            log.warning("There are too few games to hold one out, so last moves validate.")
            last = (1 - share) * max(example.input.played for example in examples)
        is_held = np.array([e.group in held and e.input.played >= last for e in examples])
        if is_held.all():
            raise UserError("There are too few moves to train and validate on. Add games.")
        return np.flatnonzero(~is_held).tolist(), np.flatnonzero(is_held).tolist()

    def decode(self, input: Any) -> Position:
        """The end of an SGF file or text, or of moves such as `Q16 D4`."""
        raise_if_unreadable(input)
        if isinstance(input, Position):
            return input
        if not isinstance(input, str | bytes | os.PathLike):
            raise UserError(f"This run takes an SGF file or moves, not {type(input).__name__}.")
        found: Iterable[Game | Sourced]
        if isinstance(input, Sourced):
            found = [input.value]
        elif isinstance(input, bytes) or re.match(r"\s*\(\s*;", str(input)):
            input = input if isinstance(input, bytes) else str(input).encode(errors="replace")
            found = games.from_sgf(input, "The game")
        elif isinstance(input, os.PathLike) or suffix(input) in games.SUFFIXES:
            found = games.in_file(os.fspath(input))
        else:
            return at_end(games.from_moves(input, self.size))
        game, *others = found
        if isinstance(game, Sourced):
            raise game.value
        if others:
            raise UserError(f"{game.source} is one of several in its file. Use --from for all.")
        if game.size != self.size:
            raise self._other_size(game)
        return at_end(game.checked())

    def fingerprint(self, value: Position) -> bytes:
        """By its game, as different games share their openings without being copies."""
        return value.game.digest + value.played.to_bytes(2)

    def encode(self, values: Sequence[Position]) -> Rows:
        return Gathered(values, Position.planes, channels_last=True)

    @property
    def input_form(self) -> InputForm:
        return InputForm("game", files=".sgf", takes_bytes=True, variant=str(self.size))

    def render(self, value: Position) -> Rendering:
        stones, number = value.stones(), int(value.game.events[: value.played, 2].sum()) + 1
        return {
            "text": f"{'Black' if value.mover == BLACK else 'White'} to play move {number}",
            "image": data_url(_picture(stones)),
            "stones": stones.flatten().tolist(),
            "mover": value.mover,
            "last": value.last,
            "moves": games.to_moves(value.game, value.played),
        }

    def dummy_input(self) -> str:
        return ""


def _picture(stones: NDArray[np.uint8], side: int = 12) -> NDArray[np.uint8]:
    whole, half = len(stones) * side, side // 2
    image = Image.new("RGB", (whole, whole), "#dcb877")
    pen = ImageDraw.Draw(image)
    for at in range(half, whole, side):
        pen.line((half, at, whole - half, at), "#9a7c45")
        pen.line((at, half, at, whole - half), "#9a7c45")
    for row, column in np.argwhere(stones).tolist():
        colour = "#16181c" if stones[row, column] == BLACK else "#fbfbf8"
        pen.circle((column * side + half, row * side + half), half - 1, colour)
    return np.asarray(image)
