"""Naming tags that are numbers, as they are in Hugging Face data sets."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from netloupe.data.request import Reading, Request
from netloupe.errors import UserError, listing, log


def name_numbers(reading: Reading, request: Request) -> Reading:
    """Replace numbered tags by the names that were given, or else by ones that fit their use."""
    sentences = [example.target for example in reading.examples]
    counts = Counter(tag for tags in sentences for tag in tags)
    if not all(tag.isdecimal() and len(tag) < 5 for tag in counts):
        return reading
    listed = request.format.tags or None
    if listed is None and request.is_training:
        listed = _infer_names(sentences, counts)
    if listed is None:
        return reading
    known = [name.strip() for name in listed.split(",")]
    if request.is_training and len(known) <= (most := max(map(int, counts))):
        raise UserError(f"tags names {len(known)} tags, and the data has up to {most}, from 0.")
    named = {tag: known[int(tag)] if int(tag) < len(known) else f"B-{tag}" for tag in counts}
    examples = [e._replace(target=[named[tag] for tag in e.target]) for e in reading.examples]
    return replace(reading, examples=examples, format=replace(request.format, tags=listed))


def _infer_names(sentences: Sequence[list[str]], counts: Counter[str]) -> str | None:
    """Name the commonest tag O, and take a tag that only ever follows one other as its I- tag."""
    outside, count = counts.most_common(1)[0]
    if count < 0.4 * counts.total():
        return None  # every word has a class of its own, as with parts of speech
    before: dict[str, set[str]] = defaultdict(set)
    for tags in sentences:
        for a, b in pairwise([outside, *tags]):
            before[b] |= {a} - {b}
    named = [f"B-{number}" for number in range(1 + max(map(int, counts)))]
    for tag, (first, *others) in (item for item in before.items() if item[1]):
        if not others and first != outside and outside in before[first]:
            named[int(tag)] = f"I-{first}"
    named[int(outside)] = "O"
    log.warning(
        f"The tags are numbers, and by their use they are read as {listing(named, 12)}. Give their "
        "names in order with --set tags=O,B-PER,I-PER and so on."
    )
    return ",".join(named)
