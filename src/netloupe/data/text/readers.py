"""Reading text files: whole documents, aligned files and bAbI's stories."""

import re
from pathlib import Path

import numpy as np

from netloupe.data.files import cannot_open, read_lines, suffix
from netloupe.data.table.table import Table
from netloupe.errors import UserError

_STORY_LINE = re.compile(r"(\d{1,9}) ([^\t]*)(?:\t([^\t]*)(?:\t[\d ]*)?)?")


def read_contents(path: str, encoding: str | None) -> str | UserError:
    """Return a whole file as one text, or the error that stands for an unreadable example."""
    try:
        return "\n".join(read_lines(Path(path), encoding)).rstrip()
    except OSError as error:
        return cannot_open(path, error)
    except UserError as error:
        return error


def are_stories(path: Path, lines: list[str]) -> bool:
    """Return whether lines are numbered from 1, with the answer after a tab on those that ask."""
    if suffix(path) not in (".txt", ".gz", ""):
        return False
    matches = [_STORY_LINE.fullmatch(line) for line in lines[:400] if line.strip()]
    starts = [line and (line[1], line[3]) for line in matches[:1]] == [("1", None)]
    is_regular = 10 * sum(map(bool, matches)) > 9 * len(matches)
    return starts and is_regular and any(match and match[3] for match in matches)


def read_stories(path: Path, lines: list[str]) -> tuple[Table, list[int]]:
    """Return bAbI's questions, and the story of each. Its supporting facts are never read."""
    rows, numbers, stories = [], [], []
    facts: list[str] = []
    story = last = 0
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        if not (match := _STORY_LINE.fullmatch(line)) or int(match[1]) not in (1, last + 1):
            raise UserError(
                f"{path}, line {number} should start with 1 or {last + 1}, a space and a sentence, "
                "with any answer after a tab."
            )
        if (last := int(match[1])) == 1:
            facts, story = [], story + 1
        if match[3] is None:
            facts.append(match[2].strip())
        else:
            rows.append((" ".join(facts), match[2], match[3]))
            numbers.append(number)
            stories.append(story)
    titles = "passage", "question", "answer"
    return Table.of(path, titles, zip(*rows, strict=True), numbers), stories


def read_aligned(source: Path, target: Path, encoding: str | None) -> Table:
    sides = read_lines(source, encoding), read_lines(target, encoding)
    ends = (max((n for n, x in enumerate(side, 1) if x.strip()), default=0) for side in sides)
    filled = [side[:end] for side, end in zip(sides, ends, strict=True)]
    count, hint = max(map(len, filled)), _misalignment(*filled)
    if hint or min(map(len, sides)) < count:  # empty last lines may be meant, or may hide a slip
        raise UserError(
            f"{source} has {len(filled[0]):,} lines and {target} has {len(filled[1]):,}, so line "
            f"{min(map(len, filled)) + 1} of {source if len(filled[0]) == count else target} has "
            f"no partner.{hint} Each line must translate the line of the same number."
        )
    rows = [i for i in range(count) if any(side[i].strip() for side in sides)]
    columns = ([side[i] for i in rows] for side in sides)
    return Table.of(source, ("source", "target"), columns, [i + 1 for i in rows], is_plain=True)


def _misalignment(*sides: list[str]) -> str:
    """Say at which line two files seem to fall out of step, judging by the lengths of lines."""
    short, long = (np.log1p([len(line) for line in side]) for side in sorted(sides, key=len))
    if len(short) in (0, len(long)):
        return ""
    short += long.mean() - short.mean()
    gains = (short - long[-len(short) :]) ** 2 - (short - long[: len(short)]) ** 2
    totals = np.concatenate([[0], gains.cumsum()])
    line = int(totals.argmax())
    is_clear = totals[line] - totals[-1] > 5 * np.abs(gains).mean()
    return f" By their lengths, the lines part near line {line + 1}." if is_clear else ""
