"""The demo's sentences: generated travel bookings, with their cities and dates tagged."""

import calendar
import random
import re
from pathlib import Path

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
MONTHS, WEEKDAYS = calendar.month_name[1:], list(calendar.day_name)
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
