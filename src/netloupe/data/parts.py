"""The training, validation and test parts of a data set: those it comes with, and those we draw."""

from __future__ import annotations

import random
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from netloupe.data.files import entries
from netloupe.errors import UserError, listing

_PARTS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "val", "dev", "validation", "testa"], "valid"),
    **dict.fromkeys(["test", "testing", "testb"], "test"),
}
_PART_WORD = re.compile(rf"(?<![a-z])({'|'.join(_PARTS)})(?![a-z])")
FEWEST_GROUPS = 5


def find_parts(data: Path) -> dict[str, Path]:
    """The parts that a folder holds, by names such as `train`, `dev.txt` or `eng.testb`.

    Only names are looked at, so no part is opened. Empty if `data` is itself one part.
    """
    if not data.exists():
        raise UserError(f"{data} does not exist. Check the path.")
    if not data.is_dir():
        return {}
    families: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries(data):
        if word := _PART_WORD.search(entry.name.lower()):
            family = _PART_WORD.sub("*", entry.name.lower(), count=1)
            family = "*." if family.startswith("*.") else family  # whatever the extension
            families[family][_PARTS[word[0]]].append(Path(entry.path))
    if not families:
        return {}
    pattern, found = max(families.items(), key=lambda item: (len(item[1]), -len(item[0])))
    for part, paths in found.items():
        if len(paths) > 1:
            raise UserError(f"{listing(paths)} could each be the {part} part. Name the one to use.")
    parts = {part: paths[0] for part, paths in found.items()}
    if len(parts) > 1 or (pattern.partition(".")[0] == "*" and _is_data_set(*parts.values())):
        return parts
    return {}


def _is_data_set(path: Path) -> bool:
    """A lone `train` or `valid` folder that is full of pictures is a class, not a part."""
    if not path.is_dir():
        return True
    inside = entries(path)
    folders = sum(entry.is_dir() for entry in inside)
    return 2 * folders > len(inside) or any(entry.name.lower() == "seq.in" for entry in inside)


def choose_part(data: Path, *wanted: str) -> Path:
    """The first of the wanted parts that `data` has, or `data` itself if it has no parts."""
    parts = find_parts(data)
    for part in wanted:
        if part in parts:
            return parts[part]
    if parts:
        others = " or ".join(map(str, parts.values()))
        raise UserError(f"{data} has no {wanted[0]} part. Name the part that you mean: {others}.")
    return data


def hold_out(
    contents: Sequence[Hashable],
    groups: Sequence[Hashable],
    strata: Sequence[Hashable],
    share: float,
    seed: int,
) -> list[int]:
    """The indices of a validation part: about `share` of each stratum, in whole groups.

    Examples with equal contents are never on both sides, and each stratum keeps some for training.
    """
    if len(set(groups) - {None}) < FEWEST_GROUPS:
        groups = [None] * len(contents)
    members: dict[Hashable, list[int]] = defaultdict(list)
    for i, (content, group) in enumerate(zip(contents, groups, strict=True)):
        members[content if group is None else group].append(i)
    by_stratum: dict[Hashable, list[list[int]]] = defaultdict(list)
    for indices in members.values():
        by_stratum[strata[indices[0]]].append(indices)
    held: set[int] = set()
    shuffle = random.Random(seed).shuffle
    for candidates in by_stratum.values():
        shuffle(candidates)
        wanted, taken = max(1, round(share * sum(map(len, candidates)))), 0
        for indices in candidates[1:]:
            if taken < wanted and taken + len(indices) <= 2 * wanted:
                held.update(indices)
                taken += len(indices)
    trained_on = {content for i, content in enumerate(contents) if i not in held}
    return sorted(i for i in held if contents[i] not in trained_on)
