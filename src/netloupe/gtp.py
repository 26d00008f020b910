"""A Go run as an engine for the Go Text Protocol, version 2."""

import re
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version

from netloupe.api import Run
from netloupe.data.go import games
from netloupe.data.go.events import BLACK, EMPTY, PASS, WHITE, Event
from netloupe.data.go.games import Game, point_of, vertices
from netloupe.data.go.positions import Positions, at_end
from netloupe.errors import UserError

COLOURS = {"b": BLACK, "black": BLACK, "w": WHITE, "white": WHITE}
SYNTAX = "syntax error"


class Engine:
    """Each of `commands` takes a command's words, and raises `UserError` to refuse it."""

    def __init__(self, run: Run) -> None:
        if not isinstance(run.job.modality, Positions):
            raise UserError(f"{run.path} does not play Go. Train one with: netloupe train play")
        self.job, self.size = run.job, run.job.modality.size
        self.events: list[Event] = []
        self.commands: dict[str, Callable[[list[str]], str | None]] = {
            "protocol_version": lambda _: "2",
            "name": lambda _: "netloupe",
            "version": lambda _: version("netloupe"),
            "known_command": lambda words: str(words[0] in self.commands).lower(),
            "list_commands": lambda _: "\n".join(self.commands),
            "quit": lambda _: None,
            "boardsize": self.boardsize,
            "clear_board": lambda _: self.events.clear(),
            "komi": lambda words: _ignore(words[0]),
            "time_settings": lambda words: _ignore(words[0], words[1], words[2]),
            "time_left": lambda words: _ignore(words[1], words[2]),
            "fixed_handicap": self.fixed_handicap,
            "place_free_handicap": self.place_free_handicap,
            "set_free_handicap": self.set_free_handicap,
            "play": self.play,
            "genmove": self.genmove,
            "reg_genmove": lambda words: self._best(COLOURS[words[0].lower()]),
            "undo": self.undo,
            "loadsgf": self.loadsgf,
            "showboard": self.showboard,
        }

    def replies(self, lines: Iterable[str]) -> Iterator[str]:
        """One for each command, with the empty line that ends it, up to `quit`."""
        for line in lines:
            words = re.sub(r"[\x00-\x08\x0a-\x1f\x7f]", "", line).partition("#")[0].split()
            if not words:
                continue
            number = words.pop(0) if re.fullmatch(r"[0-9]+", words[0]) else ""
            name, *arguments = words or [""]
            try:
                if name not in self.commands:
                    raise UserError("unknown command")
                yield f"={number} {self.commands[name](arguments) or ''}\n\n"
            except (LookupError, ValueError) as error:
                yield f"?{number} {error if isinstance(error, UserError) else SYNTAX}\n\n"
            if name == "quit":
                return

    def _game(self, *more: Event, next: int = EMPTY) -> Game:
        return Game.of(self.size, [*self.events, *more], "The game", next)

    def _best(self, colour: int) -> str:
        return str(self.job.predict([at_end(self._game(next=colour))])[0]["prediction"])

    def boardsize(self, words: list[str]) -> None:
        if int(words[0]) != self.size:
            raise UserError("unacceptable size")
        self.events.clear()

    def play(self, words: list[str]) -> None:
        colour, vertex = COLOURS[words[0].lower()], words[1]
        try:
            move = colour, point_of(vertex, self.size), True
            self._game(move).checked()
        except UserError:
            raise UserError("illegal move") from None
        self.events.append(move)

    def genmove(self, words: list[str]) -> str:
        move = self._best(COLOURS[words[0].lower()])
        self.play([words[0], move])
        return move

    def undo(self, words: list[str]) -> None:
        if not self.events or not self.events[-1][2]:
            raise UserError("cannot undo")
        self.events.pop()

    def set_free_handicap(self, words: list[str]) -> None:
        if self.events:
            raise UserError("board not empty")
        points = {point_of(word, self.size) for word in words}
        if not 2 <= len(points - {PASS}) == len(words) < self.size**2:
            raise UserError("bad vertex list")
        self.events = [(BLACK, point, False) for point in sorted(points)]

    def fixed_handicap(self, words: list[str]) -> str:
        """On the points that the protocol lays down."""
        count, size = int(words[0]), self.size
        if not 2 <= count <= (0 if size < 7 else 9 if size % 2 and size > 7 else 4):
            raise UserError("invalid number of stones")
        low, middle = 3 if size > 11 else 2, size // 2
        high = size - 1 - low
        places = [(high, low), (low, high), (low, low), (high, high)]
        places += [(middle, low), (middle, high), (high, middle), (low, middle)]
        has_centre = count > 4 and count % 2
        places = [*places[: count - 1], (middle, middle)] if has_centre else places[:count]
        names = [vertices(size)[row * size + column] for row, column in places]
        self.set_free_handicap(names)
        return " ".join(names)

    def place_free_handicap(self, words: list[str]) -> str:
        """The protocol lets an engine place fewer stones than were asked for."""
        return self.fixed_handicap([str(min(int(words[0]), 9))])

    def loadsgf(self, words: list[str]) -> None:
        game, before = games.in_file(words[0])[0], int(words[1]) if words[1:] else games.LONGEST + 1
        if not isinstance(game, Game) or game.size != self.size or game.fault()[1]:
            raise UserError("cannot load file")
        moves = game.events[:, 2].cumsum()
        self.events = list(map(tuple, game.events[moves < before].tolist()))

    def showboard(self, words: list[str]) -> str:
        rows = [
            f"{self.size - i:2} {' '.join('.XO'[stone] for stone in row)}"
            for i, row in enumerate(at_end(self._game()).stones())
        ]
        return "\n".join(["", f"   {' '.join(games.COLUMNS[: self.size])}", *rows])


def _ignore(*numbers: str) -> None:
    """The network knows nothing of komi or clocks. The words must still be numbers."""
    for number in numbers:
        float(number)
