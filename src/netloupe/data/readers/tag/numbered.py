"""Tags that are numbers, as Hugging Face data sets have them."""

from __future__ import annotations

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
    given = request.format.tags or (
        _infer_names(sentences, counts) if request.is_training else None
    )
    if given is None:
        return reading
    known = [name.strip() for name in given.split(",")]
    if request.is_training and len(known) <= max(map(int, counts)):
        raise UserError(
            f"tags names {len(known)} tags, and the data has up to {max(map(int, counts))}, from 0."
        )
    named = {tag: known[int(tag)] if int(tag) < len(known) else f"B-{tag}" for tag in counts}
    examples = [e._replace(target=[named[tag] for tag in e.target]) for e in reading.examples]
    return replace(reading, examples=examples, format=replace(request.format, tags=given))


def _infer_names(sentences: Sequence[list[str]], counts: Counter[str]) -> str | None:
    """The tag of most words is O, and a tag that only ever follows one other is its inside."""
    outside, count = counts.most_common(1)[0]
    if count < 0.4 * counts.total():
        return None  # every word has a class of its own, as with parts of speech
    before: dict[str, set[str]] = defaultdict(set)
    for tags in sentences:
        for a, b in pairwise([outside, *tags]):
            before[b] |= {a} - {b}
    named = [f"B-{number}" for number in range(1 + max(map(int, counts)))]
    for tag, (first, *others) in ((tag, own) for tag, own in before.items() if own):
        if not others and first != outside and outside in before[first]:
            named[int(tag)] = f"I-{first}"
    named[int(outside)] = "O"
    log.warning(
        f"The tags are numbers, and by their use they are read as {listing(named, 12)}. Give their "
        "names in order with --set tags=O,B-PER,I-PER and so on."
    )
    return ",".join(named)
