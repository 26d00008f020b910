"""Drawing a validation split from data that comes without one."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Hashable, Sequence

FEWEST_GROUPS = 5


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
    copies: dict[Hashable, list[int]] = defaultdict(list)  # a group that comes twice is one
    for own in members.values():
        copies[tuple(contents[i] for i in own)] += own
    members = copies
    by_stratum: dict[Hashable, list[list[int]]] = defaultdict(list)
    is_mixed = any(
        groups[own[0]] is not None and strata[i] != strata[own[0]]
        for own in members.values()
        for i in own
    )
    for indices in members.values():
        by_stratum[None if is_mixed else strata[indices[0]]].append(indices)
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
