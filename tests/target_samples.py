"""Generated data with numbers, several labels, or a target on each row of a recording."""

import random

import numpy as np

TOPICS = {"food": ["soup", "bread"], "price": ["cheap", "costly"], "staff": ["waiter", "host"]}
STARS = {"awful": 1, "dull": 2, "fair": 3, "good": 4, "superb": 5}
FILLERS = ["the", "a", "we", "it", "was", "and", "so", "then", "there", "our", "quite", "that"]


def sentence(draw, words):
    return " ".join(draw.sample([*words, *draw.choices(FILLERS, k=4)], len(words) + 4))


def ratings(count, seed=0):
    """A text's number is that of its one telling word, with a little noise."""
    draw = random.Random(seed)
    words = draw.choices(list(STARS), k=count)
    return [(sentence(draw, [w]), round(STARS[w] + draw.gauss(0, 0.05), 3)) for w in words]


def remarks(count, seed=0):
    """A text has a word for each of its topics, which are listed with commas between them."""
    draw = random.Random(seed)
    topics = [sorted(draw.sample(list(TOPICS), draw.randint(1, 2))) for _ in range(count)]
    return [
        (sentence(draw, [draw.choice(TOPICS[t]) for t in own]), ", ".join(own)) for own in topics
    ]


def machines(count, seed=0, rows=120):
    """Each row's `load` follows from the last two readings, and its `state` from the load."""
    rng, table = (
        np.random.default_rng(seed),
        [("machine", "step", "heat", "noise", "load", "state")],
    )
    for machine in range(count):
        heat = np.sin(np.arange(rows + 1) / rng.uniform(3, 6) + rng.uniform(0, 6))
        loads = 50 + 10 * (heat[1:] + heat[:-1]) + rng.normal(0, 0.2, rows)
        for step, load in enumerate(loads.round(2).tolist()):
            readings = heat[step + 1].round(4), round(rng.normal(), 4)
            table.append((f"m{seed}-{machine}", step, *readings, load, ("idle", "busy")[load > 50]))
    return table


def with_target(table, name):
    """Keep one of the last two columns of `machines`, as the column `target`."""
    rows = [(*row[:4], row[table[0].index(name)]) for row in table[1:]]
    return [(*table[0][:4], "target"), *rows]
