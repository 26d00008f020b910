"""The demo's pictures: real handwritten digits, and generated ones in other styles."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

SIDE, GENERATED = 64, 100  # pixels; generated pictures of each digit

# Each style is a list of smooth strokes. A point is two digits: its x and its y, downward.
STYLES = {
    "0": ["40 12 05 28 49 77 84 71 40", "50 22 15 38 58 75 61 30"],
    "1": [
        "40 49",
        "50 39",
        "21 50, 50 59",
        "31 50, 50 59",
        "22 50, 50 59",
        "22 50, 50 59, 29 89",
        "04 60, 60 59",
    ],
    "2": ["12 40 72 55 19, 19 89", "11 40 72 56 29 08 27 59 89", "13 21 50 73 46 09, 09 88"],
    "3": [
        "11 40 72 34, 34 76 58 39 08",
        "10 70, 70 34, 34 76 59 18",
        "11 50 62 34, 34 65 78 49 18",
    ],
    "4": [
        "60 06, 06 86, 60 69",
        "10 15, 15 85, 60 69",
        "30 06, 06 86, 53 59",
        "10 04 35 74, 70 69",
    ],
    "5": ["70 20, 20 14, 14 43 76 58 39 08", "80 30, 30 24, 24 55 67 49 18"],
    "6": ["60 22 06 29 68 75 44 16", "71 50 12 06 39 77 54 25 06", "50 24 17 39 67 55 27"],
    "7": ["00 80, 80 39", "00 80, 80 39, 25 85", "12 10, 10 70, 70 54 49", "01 40 90, 90 49"],
    "8": [
        "71 40 12 44 77 49 17 44 71",
        "40 12 44 72 40, 44 07 49 87 44",
        "60 30 22 56 58 29 17 70",
    ],
    "9": ["71 40 12 34 72, 71 69", "72 40 12 24 54 72, 72 76 49 18", "71 40 12 34 71, 71 49"],
}


def write_digits(folder: Path) -> None:
    """Write class folders of both kinds. The real ones are UCI's, by Alpaydin and Kaynak."""
    from sklearn.datasets import load_digits

    random = np.random.default_rng(0)
    for label, styles in STYLES.items():
        (folder / label).mkdir(parents=True, exist_ok=True)
        for number in range(GENERATED):
            is_printed = number % 5 == 0
            style = styles[random.integers(len(styles))]
            picture = _printed(label, random) if is_printed else _written(style, random)
            picture.save(folder / label / f"generated-{number}.png", compress_level=1)
    digits = load_digits()
    for number, (levels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        _enlarged(levels).save(folder / str(label) / f"{number}.png", compress_level=1)


def _enlarged(levels: np.ndarray) -> Image.Image:
    """Recover strokes from 8 × 8 counts of ink, as dark lines on white."""
    counts = Image.fromarray(np.pad(levels, 1).astype(np.float32) / 16)
    ink = np.asarray(counts.resize((SIDE, SIDE), Image.Resampling.BICUBIC))
    return Image.fromarray((255 * (1 - ((ink - 0.35) / 0.4).clip(0, 1))).astype(np.uint8))


def _printed(digit: str, random: np.random.Generator) -> Image.Image:
    """Set a digit in Pillow's own typeface, with a weight, a width and a slant of its own."""
    picture, font = Image.new("L", (SIDE, SIDE), 255), ImageFont.load_default(0.75 * SIDE)
    middle, weight = SIDE / 2, int(random.integers(3))
    ImageDraw.Draw(picture).text((middle, middle), digit, 0, font, "mm", stroke_width=weight)
    narrowing, slant = random.uniform(0.8, 1.3), random.normal(0, 0.12)
    matrix = narrowing, slant, middle * (1 - narrowing - slant), 0, 1, 0
    method = Image.Transform.AFFINE
    return picture.transform(picture.size, method, matrix, Image.Resampling.BILINEAR, fillcolor=255)


def _written(style: str, random: np.random.Generator) -> Image.Image:
    """Draw a style with a wobble, a slant and a width of its own."""
    from scipy.interpolate import make_interp_spline

    wobble = random.normal(0, 0.35, (10, 10, 2))  # by point, so that strokes that meet still do
    shape = np.array(
        [[random.uniform(0.55, 1), random.normal(0, 0.1)], [random.normal(0, 0.17), 1]]
    )
    picture = Image.new("L", (2 * SIDE, 2 * SIDE), 255)
    pen, width = ImageDraw.Draw(picture), int(random.integers(5, 18))
    for stroke in style.split(","):
        points = np.array([[int(x), int(y)] for x, y in stroke.split()])  # type: ignore[str-unpack]
        placed = SIDE + 9 * (points + wobble[*points.T] - (4, 4.5)) @ shape
        curve = make_interp_spline(np.linspace(0, 1, len(points)), placed, min(2, len(points) - 1))
        for centre in curve(np.linspace(0, 1, 24 + 8 * len(points))).tolist():
            pen.circle(centre, width / 2, 0)
    return picture.reduce(2)
