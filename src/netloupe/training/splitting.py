"""Drawing the validation part, and checking that its score can be trusted."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import chain, compress
from typing import NamedTuple

from netloupe.data.examples import Example
from netloupe.data.modality import Modality, Splits, near_copies
from netloupe.data.request import NONE, Reading
from netloupe.data.splits import FEWEST_GROUPS, components, hold_out, same_values
from netloupe.errors import UserError, listing, log
from netloupe.recipes.recipe import Recipe
from netloupe.runs.seen import Seen
from netloupe.tasks.task import HasLabels, Stratified, Task

MOST_VALID = 3000  # examples held out by default: more would cost training time and tell no more
MOST_VALID_STEPS = 5000  # the same in characters of running text, whose end may matter most
SMALL_UNIT = 8  # examples, of which a single one that matches an earlier run's counts


def default_share(recipe: Recipe, examples: Sequence[Example]) -> float:
    if share := getattr(recipe.modality, "valid_share", None):  # its examples overlap
        return float(share)
    if recipe.task.stateful:
        return min(0.1, round(MOST_VALID_STEPS / sum(len(e.target) for e in examples), 6))
    return 0.2 if len(examples) < 500 else min(0.1, round(MOST_VALID / len(examples), 4))


def _are_named(reading: Reading) -> bool:
    """Whether a column names the groups, which then stay together however few they are."""
    return reading.roles.group not in ((), NONE)


def _strata(task: object, examples: Sequence[Example]) -> list[Hashable]:
    if isinstance(task, Stratified):
        return list(map(task.stratum, examples))
    return [None] * len(examples)


class Splitter(NamedTuple):
    recipe: Recipe
    modality: Modality
    reading: Reading
    raw: Sequence[Example]
    examples: dict[int, Example]  # decoded, by their places among the raw ones
    contents: list[bytes]  # their fingerprints
    seen: Seen = Seen()  # by the runs that this one goes on from
    held_before: Sequence[int] = ()  # the places that the latest of those held out

    def split(
        self, share: float, seed: int, before: Sequence[int] | None
    ) -> tuple[list[Example], dict[int, Example], str]:
        """Return the examples to train on, those held out by their places, and the rule.

        `before` are the places that a run held out before it was resumed.
        """
        places, examples = list(self.examples), list(self.examples.values())
        modality = self.modality
        if (
            not self.reading.valid
            and isinstance(modality, Splits)
            and (split := self._split_by(modality, share))
        ):
            (train, held), rule = split, modality.split_rule
        else:
            if marked := set(self.reading.valid or before or ()):
                held = [i for i, place in enumerate(places) if place in marked]
                rule = "as the table says" if self.reading.valid else "as before"
            else:
                held, rule = self._draw(share, seed)
            train = sorted(set(range(len(examples))) - set(held))
        return [examples[i] for i in train], {places[i]: examples[i] for i in held}, rule

    def _split_by(self, modality: Splits, share: float) -> tuple[list[int], list[int]] | None:
        """Ask the modality. It may not hold out a whole group that an earlier run trained on."""
        examples = list(self.examples.values())
        if not (split := modality.split(examples, share)) or not self.seen.filters:
            return split
        flags, members = self.seen.matches(self.contents), defaultdict(list)
        for i, example in enumerate(examples):
            members[example.group].append(i)
        new = [own for own in members.values() if not self.seen.is_beyond_chance(flags[own], 3)]
        free = sorted(chain.from_iterable(new))
        if not free or not self.seen.is_beyond_chance(flags[split[1]], 3):
            return split
        share = min(0.9, share * len(examples) / len(free))
        if not (split := modality.split([examples[i] for i in free], share)):
            return None
        train, held = ([free[i] for i in part] for part in split)
        return sorted({*range(len(examples))} - {*free} | {*train}), held

    def _draw(self, share: float, seed: int) -> tuple[list[int], str]:
        modality, examples = self.modality, list(self.examples.values())
        groups, together = [example.group for example in examples], []
        count = len(set(groups) - {None})
        if count >= (2 if _are_named(self.reading) else FEWEST_GROUPS):
            together.append(f"each {self.reading.groups} ({count:,})")
        else:
            groups = [None] * len(examples)
        links = list(same_values(self.contents))
        if self.reading.roles.group != NONE:
            links += near_copies(modality, [example.input for example in examples])
        if linked := {i for link in links for i in link}:
            together.append(f"copies and overlaps ({len(linked):,} {modality.noun})")
        identities = [modality.identity(self.raw[place].input) for place in self.examples]
        classes = _strata(self.recipe.task, examples)
        held = hold_out(identities, links, groups, classes, share, seed, self._was_trained_on())
        if self.seen.filters and not held:
            raise UserError(
                f"The run of --init was trained on nearly all of these {modality.noun}, so they "
                "cannot validate it. Add new ones, or give --valid."
            )
        if together and not held:
            raise UserError(
                f"There are too few different {modality.noun} to hold any out for validation while "
                f"{' and '.join(together)} stay on one side. Add more, or give --valid. With "
                "--group none they may mix, which flatters the score."
            )
        validated = {classes[i] for i in held}
        unseen = [c for c, n in Counter(classes).items() if c not in validated and n * share >= 2]
        if held and unseen:
            log.warning(
                f"The validation part has no {listing(unseen)}, whose {modality.noun} are one "
                "group or overlap. Its score says nothing of them: add others, or give --valid."
            )
        kept = f", keeping together {' and '.join(together)}" if together else ""
        among = " among those that the earlier run was not trained on" if self.seen.filters else ""
        return held, f"drawn with seed {seed}{among}{kept}"

    def _was_trained_on(self) -> Callable[[list[int]], bool]:
        """Return a test of whether an earlier run may have had some of a unit's examples."""
        if not self.seen.filters:
            return lambda _: False
        seen, index = self.seen, {place: i for i, place in enumerate(self.examples)}
        flags = seen.matches(self.contents)
        before = [index[place] for place in self.held_before if place in index]
        if seen.validated_on([self.contents[i] for i in before]):
            flags[before] = False

        def test(unit: list[int]) -> bool:
            if len(unit) <= SMALL_UNIT:
                return bool(flags[unit].any())
            return seen.is_beyond_chance(flags[unit], deviations=2)

        return test


def without_seen(
    seen: Seen, held: dict[int, Example], contents: list[bytes], noun: str
) -> tuple[dict[int, Example], list[bytes]]:
    """Leave out the validation examples that an earlier run may have been trained on."""
    if not seen.filters or seen.validated_on(contents):
        return held, contents
    flags = seen.matches(contents)
    if flags.all() and held:
        raise UserError(f"The run of --init was trained on the validation {noun}. Give new ones.")
    if not seen.is_beyond_chance(flags, deviations=3):
        return held, contents
    log.warning(
        f"{flags.sum():,} of the {len(held):,} validation {noun} are left out, as the run of "
        "--init may have been trained on them."
    )
    return dict(compress(held.items(), ~flags)), list(compress(contents, ~flags))


def find_repeated(
    modality: Modality,
    train: Sequence[Example],
    contents: Sequence[bytes],
    valid: Sequence[Example],
    valid_contents: Sequence[bytes],
) -> list[int]:
    """Find the examples of a given validation part that are copies or near copies of training's."""
    values = [example.input for example in (*train, *valid)]
    links = chain(same_values([*contents, *valid_contents]), near_copies(modality, values))
    firsts = components(len(values), links)[len(train) :]
    if repeated := [i for i, first in enumerate(firsts) if first < len(train)]:
        log.warning(
            f"{len(repeated):,} of the {len(valid):,} validation {modality.noun} are in the "
            f"training data too, or nearly so, such as {valid[repeated[0]].source}. They flatter "
            "its score."
        )
    return repeated


def check_splits(
    task: Task, reading: Reading, train: Sequence[Example], valid: Sequence[Example]
) -> None:
    """Warn of a group that is in both parts, and refuse parts that have no class in common."""
    shared = {example.group for example in train} & {example.group for example in valid} - {None}
    if shared and _are_named(reading):
        log.warning(
            f"The validation part has the same {reading.groups} as training, such as "
            f"{min(map(str, shared))!r}. Its score may not hold for a new one."
        )
    classes, truths = set(_strata(task, train)), [example.target for example in valid]
    unseen = task.unseen(truths) if isinstance(task, HasLabels) else []
    if classes != {None} and len(unseen) == len(set(truths)):
        raise UserError(
            f"No validation label, such as {truths[0]!r} of {valid[0].source}, is one of "
            f"training's ({listing(sorted(map(str, classes)))}). Label both parts in the same way."
        )
