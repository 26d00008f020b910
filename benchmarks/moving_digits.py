"""Writes generated clips of one moving digit, with captions such as "a seven moves left".

    python benchmarks/moving_digits.py FOLDER [TRAINING_CLIPS]

Every path is as likely as its reverse, so only the order of the frames tells the direction. The
digits are scikit-learn's, and those in test.csv are not in train.csv.
"""

import csv
import sys
from pathlib import Path

import av
import numpy as np
from PIL import Image

NAMES = "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"
DIRECTIONS = {"left": (0, -1), "right": (0, 1), "up": (-1, 0), "down": (1, 0)}
SIDE, DIGIT = 64, 24


def write_clip(path: Path, frames, rate: int = 10, codec: str = "libx264") -> None:
    """From (height, width, 3) bytes for each frame."""
    with av.open(path, "w", options={"fflags": "+bitexact"}) as file:
        stream = file.add_stream(codec, rate)
        stream.codec_context.pix_fmt = "rgb8" if codec == "gif" else "yuv420p"
        for i, pixels in enumerate(frames):
            if not i:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))))
        file.mux(stream.encode())


def moving(digit, step, generator):
    picture = Image.fromarray((digit * 255 / 16).astype(np.uint8)).resize((DIGIT, DIGIT))
    reach = generator.uniform(8, 18)  # on each side of the path's middle
    margin = reach * np.abs(step)
    middle = generator.uniform(margin, SIDE - DIGIT - margin)
    for along in np.linspace(-reach, reach, generator.integers(12, 25)):
        top, left = (middle + along * np.array(step)).round().astype(int)
        frame = np.zeros((SIDE, SIDE, 3), np.uint8)
        frame[top : top + DIGIT, left : left + DIGIT] = np.asarray(picture)[..., None]
        yield frame


def write(folder: Path, count: int) -> None:
    from sklearn.datasets import load_digits

    digits, generator = load_digits(), np.random.default_rng(0)
    order = generator.permutation(len(digits.images))
    (folder / "clips").mkdir(parents=True)
    for part, pool, clips in (("train", order[400:], count), ("test", order[:400], count // 4)):
        rows = [("video", "caption")]
        for i in range(clips):
            pick, way = pool[i % len(pool)], generator.choice(list(DIRECTIONS))
            rows.append((f"clips/{part}{i}.mp4", f"a {NAMES[digits.target[pick]]} moves {way}"))
            write_clip(
                folder / rows[-1][0], moving(digits.images[pick], DIRECTIONS[way], generator)
            )
        with (folder / f"{part}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 2000)
