"""The demo's two runs: real handwritten digits, and generated travel-booking sentences."""

from __future__ import annotations

import random
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from netloupe.api import Run, train
from netloupe.explorer.page import Explorer
from netloupe.explorer.run_subject import RunSubject

CITIES = [
    "Shanghai",
    "Taipei",
    "Boston",
    "Denver",
    "Paris",
    "Lagos",
    "Lima",
    "Oslo",
    "Cairo",
    "Mumbai",
    "Tokyo",
    "Sydney",
    "Nairobi",
    "Toronto",
    "Berlin",
    "Madrid",
    "Seoul",
    "Dublin",
    "New York",
    "Hong Kong",
    "San Francisco",
    "Cape Town",
    "Buenos Aires",
    "Rio de Janeiro",
]
MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
OPENINGS = ["", "", "", "I would like to", "I want to", "We need to", "Can I", "Please let me"]
TRIPS = [
    "arrive in {destination} on {arrival_date}",
    "leave {origin} on {departure_date}",
    "get to {destination} by {arrival_date}",
    "get out of {origin} by {departure_date}",
    "land in {destination} on {arrival_date}",
    "start in {origin} on {departure_date}",
    "fly from {origin} to {destination}",
    "fly to {destination} from {origin}",
    "fly from {origin} to {destination} on {departure_date}",
    "book a flight from {origin} to {destination} via {stopover}",
    "reach {destination} on {arrival_date} with a stop in {stopover}",
    "leave {origin} on {departure_date} and arrive in {destination} on {arrival_date}",
    "arrive in {destination} on {arrival_date} and leave {origin} on {departure_date}",
    "leave for {destination} on {departure_date}",
    "arrive from {origin} on {arrival_date}",
]
FIRST_SENTENCE = "leave Taipei on 1 June and arrive in Shanghai on 2 June"
SECOND_SENTENCE = "arrive in Taipei on 1 June and leave Shanghai on 2 June"


def write_digits(folder: Path) -> None:
    """The UCI optical digits (Alpaydin and Kaynak) that scikit-learn ships, as class folders."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    for i, (levels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        pixels = (levels * 255 / 16).round().astype(np.uint8)
        Image.fromarray(pixels).save(folder / str(label) / f"{i}.png")


def write_bookings(file: Path, count: int = 2000) -> None:
    """Generated sentences as CoNLL columns. A city's slot depends only on the words around it."""
    choose = random.Random(0).choice

    def fill(slot: str) -> str:
        if not slot.endswith("date"):
            return choose(CITIES)
        day, month = choose(range(1, 29)), choose(MONTHS)
        return choose([f"{day} {month}", f"{day} {month}", f"{month} {day}", choose(WEEKDAYS)])

    lines = []
    for _ in range(count):
        for word in f"{choose(OPENINGS)} {choose(TRIPS)} {choose(['', '', 'please'])}".split():
            if slot := re.fullmatch(r"\{(\w+)\}", word):
                words = enumerate(fill(slot[1]).split())
                lines += [f"{part}\t{'I' if i else 'B'}-{slot[1]}" for i, part in words]
            else:
                lines.append(f"{word}\tO")
        lines.append("")
    file.write_text("\n".join(lines), encoding="utf-8")


def build_demo(folder: Path, report: Callable[[Run], None]) -> Explorer:
    """Write the data and train both runs in `folder`, calling `report` after each.

    The explorer holds all that it needs in memory, so the folder may then be deleted.
    """
    digits, bookings = folder / "digits", folder / "bookings.conll"
    write_digits(digits)
    write_bookings(bookings)
    subjects = []
    for task, data, name, first, settings in (
        ("classify", digits, "handwritten digits", None, {"size": 16, "epochs": 10}),
        ("tag", bookings, "generated bookings", FIRST_SENTENCE, {"size": 32, "epochs": 10}),
    ):
        run = train(task, data, out=folder / name, **settings)  # type: ignore[arg-type]
        report(run)
        subjects.append(RunSubject(run._saved, first, data))
    forgetful = train(
        "tag",
        bookings,
        out=folder / "feedforward",
        model="feedforward",
        size=32,
        epochs=3,
        quiet=True,
    )
    subjects[-1].against = RunSubject(forgetful._saved, None, None)
    subjects[-1].beside = subjects[-1].take(SECOND_SENTENCE)
    return Explorer(subjects)
