"""Generated data and small helpers that several test files share."""

import csv
import random

import numpy as np
import torch
from PIL import Image
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_leaves


def draw_shape(name, rng, side=16):
    pixels = rng.integers(0, 60, (side, side), dtype=np.uint8)
    y, x = rng.integers(4, side - 4, 2)
    if name in ("bar", "cross"):
        pixels[y, x - 3 : x + 4] = 255
    if name in ("post", "cross"):
        pixels[y - 3 : y + 4, x] = 255
    if name in ("left", "right"):
        for i in range(-3, 4):
            pixels[y + i, x + (abs(i) if name == "left" else -abs(i))] = 255
    return Image.fromarray(pixels)


def write_shapes(root, each, names=("bar", "cross", "post"), seed=0):
    rng = np.random.default_rng(seed)
    for name in names:
        (root / name).mkdir(parents=True)
        for i in range(each):
            draw_shape(name, rng).save(root / name / f"{i}.png")
    return root


def reviews(count, seed=0):
    """Generated (text, label) rows, in which "not" turns the word after it."""
    choose, rows = random.Random(seed).choice, []
    words = {"good": ["great", "fine", "5 stars", "好"], "bad": ["dull", "awful", "1 stars", "差"]}
    for _ in range(count):
        label, negated = choose(["good", "bad"]), choose([False, True])
        word = choose(words[({"good", "bad"} - {label}).pop() if negated else label])
        opening = choose(["The film", "Well, it", 'That "plot"', "Zoë's part", "Act 2; all of it,"])
        rows.append(
            (
                f"{opening} is {'not ' * negated}{word}{choose(['.', '!', ' today', ' to me'])}",
                label,
            )
        )
    return rows


def write_table(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def tensors(result):
    """The floating-point tensors in a layer's result."""
    leaves = tree_leaves(result, is_leaf=lambda leaf: isinstance(leaf, PackedSequence))
    return [leaf.data if isinstance(leaf, PackedSequence) else leaf for leaf in leaves]


def with_gradients(result, inputs):
    """The result's tensors, then the gradients of a fixed random weighting of them."""
    outputs = tensors(result)
    generator = torch.Generator().manual_seed(0)
    loss = sum((out * torch.randn(out.shape, generator=generator)).sum() for out in outputs)
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    return outputs + list(torch.autograd.grad(loss, wanted, materialize_grads=True))


def assert_close(actual, expected, tolerance=1e-5):
    """Within `tolerance` of the largest expected value of each tensor."""
    for i, (a, e) in enumerate(zip(actual, expected, strict=True)):
        assert a.shape == e.shape, f"tensor {i}"
        error, largest = (a.double() - e.double()).abs().max(), e.abs().max()
        if e.numel() == 1:  # a lone sum may cancel to nearly nothing, and its terms are about 1
            largest = largest.clamp(min=1)
        assert error <= tolerance * largest + 1e-30, f"tensor {i}: {error:.1e} of {largest:.1e}"


WRITER = {"size": 32, "layers": 1, "dropout": 0, "batch_size": 16, "learning_rate": 0.012}
GERMAN = ["null", "eins", "zwei", "drei", "vier", "fünf"]
ENGLISH = ["zero", "one", "two", "three", "four", "five"]


def reversals(count, seed=0, words=ENGLISH, joint=" "):
    """Generated (source, target) rows: German digits, and the same backward in other `words`."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        digits = rng.sample(range(6), rng.randint(2, 6))
        target = joint.join(words[digit] for digit in reversed(digits))
        rows.append((" ".join(GERMAN[digit] for digit in digits), target))
    return rows


def whereabouts(count, seed=0):
    """Generated (passage, question, answer) rows, about where two people last went."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        people = rng.sample(["Mary", "John", "Ana", "Li"], 2)
        places = rng.sample(["garden", "office", "kitchen", "hall", "attic"], 2)
        passage = " ".join(f"{a} went to the {b}." for a, b in zip(people, places, strict=True))
        asked = rng.randrange(2)
        rows.append((passage, f"Where is {people[asked]}?", places[asked]))
    return rows


def sums(count, seed=0):
    """Generated lines such as "two and one make three.", in which only the terms are uncertain."""
    rng = random.Random(seed)
    terms = [(rng.randrange(3), rng.randrange(3)) for _ in range(count)]
    return [f"{ENGLISH[a]} and {ENGLISH[b]} make {ENGLISH[a + b]}." for a, b in terms]
