"""A Go run against GNU Go, through GTP on both sides, with the colours in turn.

    python benchmarks/gnugo.py RUN [--games 20] [--level 10] [--at-once 2]

The rules are Chinese, with a komi of 7.5, and GNU Go counts the result. The run always gives the
same answer, so the games differ by GNU Go's seed.
"""

import argparse
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

GNUGO = shutil.which("gnugo") or shutil.which("gnugo", path="/usr/games")


class Player(subprocess.Popen):
    def __init__(self, *command: str) -> None:
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, command: str) -> str:
        print(command, file=self.stdin, flush=True)
        reply = ""
        while (line := self.stdout.readline()).strip():
            reply += line
        if not reply.startswith("="):
            raise RuntimeError(f"{command}: {reply}")
        return reply[1:].strip()


def gnugo(level: int = 10, seed: int = 1) -> Player:
    options = "--chinese-rules", "--never-resign", f"--level={level}", f"--seed={seed}"
    return Player(GNUGO, "--mode=gtp", *options)


def play(black: Player, white: Player, size: int) -> list[str]:
    """The moves, up to two passes. Each side must accept all of the other's."""
    for player in (black, white):
        for command in (f"boardsize {size}", "clear_board", "komi 7.5"):
            player.ask(command)
    moves: list[str] = []
    while moves[-2:] != ["pass", "pass"]:
        colour, mover, other = ("w", white, black) if len(moves) % 2 else ("b", black, white)
        moves.append(mover.ask(f"genmove {colour}").lower())
        other.ask(f"play {colour} {moves[-1]}")
    return moves


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--games", type=int, default=20)
    parser.add_argument("--level", type=int, default=10)
    parser.add_argument("--at-once", type=int, default=2)
    options = parser.parse_args()
    size = json.loads(Path(options.run, "run.json").read_bytes())["input"]["size"]

    def wins(number: int) -> bool:
        command, colour = (sys.executable, "-m", "netloupe", "gtp", options.run), "BW"[number % 2]
        with Player(*command) as ours, gnugo(options.level, number + 1) as theirs:
            moves = play(*((ours, theirs) if colour == "B" else (theirs, ours)), size)
            score = theirs.ask("final_score")
        print(f"as {colour}: {score} after {len(moves)} moves", flush=True)
        return score.startswith(colour)

    with ThreadPoolExecutor(options.at_once) as pool:
        print(f"won {sum(pool.map(wins, range(options.games)))} of {options.games}")
