"""Drawing a validation split from data that comes without one.

Examples that must stay together form a unit. A hash of the seed and of the unit's inputs decides
its side, so correcting labels, shuffling rows or adding examples moves no other example.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain

from netloupe.data.copies.links import Components, Link

FEWEST_GROUPS = 5  # for groups that no column names, such as folders, to be kept together
LEEWAY = 1 / 3  # how far the size of the validation split may be from its share


def same_values(values: Iterable[Hashable]) -> Iterator[Link]:
    """Link each index to the first that has its value. None is not a value."""
    first: dict[Hashable, int] = {}
    for i, value in enumerate(values):
        if value is not None and first.setdefault(value, i) != i:
            yield first[value], i


def components(count: int, links: Iterable[Link]) -> list[int]:
    """For each index, return the lowest one that a chain of links joins it to."""
    joined, firsts = Components(count, links), dict[int, int]()
    return [firsts.setdefault(joined.root(i), i) for i in range(count)]


def _units(groups: Sequence[Hashable], copies: Sequence[Link], share: float) -> list[list[int]]:
    """Join the examples by their groups and as copies.

    Copies such as "thank you" can chain most groups into one. Then the groups alone count, which
    is honest too: a new speaker says such things as well.
    """

    def joined(links: Iterable[Link]) -> list[list[int]]:
        members = defaultdict(list)
        for i, first in enumerate(components(len(groups), chain(same_values(groups), links))):
            members[first].append(i)
        return list(members.values())

    units = joined(copies)
    largest = max(map(len, units))
    if largest <= share * len(groups):
        return units
    apart = joined(link for link in copies if groups[link[0]] is None or groups[link[1]] is None)
    return apart if largest > 2 * max(map(len, apart)) else units


def hold_out(
    identities: Sequence[bytes],
    links: Iterable[Link],
    groups: Sequence[Hashable],
    classes: Sequence[Hashable],
    share: float,
    seed: int,
    is_barred: Callable[[list[int]], bool] = lambda _: False,
) -> list[int]:
    """Return the indices of about `share` of the examples, in whole units.

    A unit is what groups, equal identities and `links` join. Labels matter only at the margins:
    no class loses all its training examples, and one that is large enough is validated too. A
    unit that `is_barred` stays in training.
    """
    members = _units(groups, [*same_values(identities), *links], share)

    def draw(unit: list[int]) -> float:
        content = b"%d " % seed + min(identities[i] for i in unit)
        return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest()) / 2**64

    wanted, totals = max(1.0, share * len(identities)), Counter(classes)
    in_training, held = totals.copy(), set[int]()

    def take(unit: list[int], most: float) -> None:
        labels = Counter(classes[i] for i in unit)
        if len(held) + len(unit) <= most and all(in_training[c] > n for c, n in labels.items()):
            in_training.subtract(labels)
            held.update(unit)

    drawn = sorted((draw(unit), unit) for unit in members if not is_barred(unit))
    for number, unit in drawn:
        if number >= share and len(held) >= (1 - LEEWAY) * wanted:
            break
        take(unit, (1 + LEEWAY) * wanted)
    for _, unit in sorted(drawn, key=lambda item: len(item[1])) if not held else ():
        take(unit, len(unit))  # every unit is large, so the smallest that can go is held out
    lacking = {c for c, count in totals.items() if in_training[c] == count >= 1.5 / share}
    for _, unit in drawn if lacking else ():
        labels = {classes[i] for i in unit}
        if labels & lacking and unit[0] not in held:
            take(unit, max(2 * wanted, len(identities) / 2))
            lacking -= labels if unit[0] in held else set()
    return sorted(held)
