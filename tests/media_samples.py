"""Generated clips and Go games."""

import random

import numpy as np
from moving_digits import write_clip

CODECS = {".mp4": "libx264", ".avi": "mpeg4", ".MOV": "libx264", ".webm": "libvpx", ".gif": "gif"}


def write_slides(root, count, seed=0):
    """A square moves left or right. Either way has the same frames, in the other order."""
    chance = random.Random(seed)
    for way in ("left", "right"):
        (root / way).mkdir(parents=True)
        for i in range(count):
            frames, top = (
                np.zeros((chance.randint(8, 12), 16, 16, 3), np.uint8),
                chance.randint(2, 9),
            )
            for x, frame in enumerate(frames):
                frame[top : top + 5, x : x + 5] = chance.randint(150, 255)
            ending = list(CODECS)[i % len(CODECS)]
            frames = frames[:: -1 if way == "left" else 1]
            write_clip(root / way / f"{i}{ending}", frames, codec=CODECS[ending])
    return root


def write_captures(root, count, seed=0):
    """Games of one move on 9×9, in which Black takes the white stone that is in atari."""
    chance = random.Random(seed)
    root.mkdir()

    def at(points):
        return "".join(f"[{chr(97 + x)}{chr(97 + y)}]" for x, y in points)

    for i in range(count):
        x, y = chance.randint(1, 7), chance.randint(1, 7)
        last, *black = chance.sample([(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)], 4)
        far = [(a, b) for a in range(9) for b in range(9) if abs(a - x) + abs(b - y) > 2]
        stones = f"AB{at(black)}AW{at([(x, y), *chance.sample(far, 3)])}"
        (root / f"{i}.sgf").write_text(f"(;GM[1]SZ[9]{stones};B{at([last])})")
    return root
