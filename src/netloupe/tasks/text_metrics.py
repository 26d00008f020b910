"""BLEU and chrF from sacreBLEU, with case kept and words found in a way that suits the script."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import regex

from netloupe.data.text.tokens import UNSPACED


def tokenisation_for(texts: Sequence[str]) -> str:
    """Name a sacreBLEU tokeniser. Its default, 13a, splits only at spaces and ASCII marks."""
    text = "".join(texts)

    def share(letters: str) -> float:
        return len(regex.findall(f"[{letters}]", text)) / max(1, sum(map(str.isalpha, text)))

    if (unspaced := share(UNSPACED)) > 0.3:
        return "zh" if share(r"\p{Han}") > 0.95 * unspaced else "char"
    return "13a" if share(r"\p{Latin}\p{Cyrillic}\p{Greek}") > 0.7 or text.isascii() else "intl"


@cache
def _bleu(tokenisation: str) -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(tokenize=tokenisation, force=True)


def lengths(texts: Sequence[str], tokenisation: str) -> list[int]:
    return [len(_bleu(tokenisation).tokenizer(text).split()) for text in texts]


def scores(truths: Sequence[str], texts: Sequence[str], tokenisation: str) -> dict[str, float]:
    from sacrebleu.metrics.chrf import CHRF

    metrics = {"bleu": _bleu(tokenisation), "chrf": CHRF()}
    return {name: metric.corpus_score(texts, [truths]).score for name, metric in metrics.items()}


def signature(tokenisation: str) -> str:
    """Return sacreBLEU's signature, which a paper quotes so that its BLEU can be compared."""
    _bleu(tokenisation).corpus_score([""], [[""]])  # it reports the number of references it saw
    return str(_bleu(tokenisation).get_signature())
