"""The demo's two runs: a classifier of digits, and a tagger of travel bookings."""

from collections.abc import Callable
from pathlib import Path

from netloupe.api import Run, train
from netloupe.demo.bookings import write_bookings
from netloupe.demo.digits import write_digits
from netloupe.explorer.page import Explorer
from netloupe.explorer.sessions.run import RunSession

DIGIT_SETTINGS = {"size": 16, "epochs": 6, "drawings": True, "augment": "scale,rotate"}
FIRST_SENTENCE = "leave Taipei on 1 June and arrive in Shanghai on 2 June"
SECOND_SENTENCE = "arrive in Taipei on 1 June and leave Shanghai on 2 June"


def build_demo(folder: Path, report: Callable[[Run], None]) -> Explorer:
    """Write the data and train both runs in `folder`, calling `report` after each.

    The explorer holds all that it needs in memory, so the folder may then be deleted.
    """
    digits, bookings = folder / "digits", folder / "bookings.conll"
    write_digits(digits)
    write_bookings(bookings)
    sessions = []
    for task, data, name, first, settings in (
        ("classify", digits, "handwritten digits, some generated", None, DIGIT_SETTINGS),
        ("tag", bookings, "generated bookings", FIRST_SENTENCE, {"size": 32, "epochs": 10}),
    ):
        run = train(task, data, out=folder / name, **settings)
        report(run)
        sessions.append(RunSession(run._saved, first, data))
    out = folder / "feedforward"
    forgetful = train("tag", bookings, out=out, model="feedforward", size=32, epochs=3, quiet=True)
    sessions[-1].against = RunSession(forgetful._saved, None, None)
    sessions[-1].beside = sessions[-1].take(SECOND_SENTENCE)
    return Explorer(sessions)
