"""What people call their columns. A name is matched in lower case, with _ between its words."""

import re


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _keys(text: str) -> frozenset[str]:
    """Add forms such as `speaker_id` and `store_name`, which stand for the same thing."""
    endings = "", "_id", "_name", "_no", "_nbr", "_number", "_code"
    return frozenset(name + ending for name in text.split() for ending in endings)


TEXTS = _names("text sentence review message comment tweet content utterance")
LABELS = _keys("label target class category sentiment intent")
QUANTITIES = _names("target label y rating score star price rul")
ACTIVITIES = _names("activity state stage status gesture action event fault failure")
FILES = _keys("path file filename filepath fname image img audio wav video clip")
IDS = _names("id idx index uuid guid key unnamed_0 index_level_0")

SOURCES = _names("source src input context passage story prompt instruction")
QUESTIONS = _names("question query")
ANSWERS = _names("target tgt trg output translation answer caption summary completion response")
SECOND_TEXTS = _names("question query premise hypothesis passage context claim sentence1 sentence2")
TRANSCRIPTS = _names("text transcript transcription sentence utterance label")
LANGUAGES = _names("english german french spanish chinese japanese")
STARTS = _names("offset start begin start_time start_s start_sec start_seconds onset")
ENDS = _names("end stop end_time stop_time end_s end_sec end_seconds")
DURATIONS = _names("duration dur")

DOCUMENTS = TEXTS | _names("abstract document body")
WORDS = _names("word token form text")
TAGS = _names("tag ner_tag ner label slot upos bio iob")
TERMS = _names("term keyword keyphrase keyterm phrase key_term")
SENTENCES = _keys("sentence sent") | {"sentence_idx"}

PEOPLE = _keys(
    "speaker client patient subject participant person writer author user username screen customer "
    "performer actor"
) - {"screen"}
GROUPS = PEOPLE | _keys("session recording thread conversation group")
SPLITS = _names("split set subset partition usage dataset")
SERIES = _keys(
    "id series key shop store branch dept item product sku unit engine machine device sensor "
    "meter station site location city region country ticker symbol customer"
)
TIMES = _names(
    "date time timestamp datetime date_time ds t step cycle period epoch timestep time_period"
)
TIME_WORDS = _names(
    "time date datum fecha zeit timestamp ts dt unix epoch millis second elapsed year quarter month"
)
"""A column with one of these in its name tells the time only if it is in order."""
SLOTS = _names("period settlement_period slot interval half_hour")  # of a day
DATE_PARTS = {
    "year": _names("year yr yy yyyy jahr année año"),
    "quarter": _names("quarter qtr q"),
    "month": _names("month mo mon mnth mm monat mois mes"),
    "week": _names("week wk week_of_year"),
    "day_of_year": _names("doy do_y day_of_year dayofyear julian_day yday"),
    "day": _names("day dy dd da day_of_month dayofmonth tag jour día"),
    "weekday": _names("weekday day_of_week dayofweek dow"),
    "hour": _names("hour hr hh hour_ending stunde heure hora"),
    "minute": _names("minute min mn mi mm"),
    "second": _names("second sec ss"),
}

HEADINGS = TEXTS.union(
    LABELS, FILES, IDS, SOURCES, QUESTIONS, ANSWERS, TRANSCRIPTS, LANGUAGES, DOCUMENTS, TERMS,
    _names("date time timestamp datetime year speaker title description feedback lyric poem"),
    _names("rating star score"),
)  # fmt: skip
"""A row that holds one of these is likely to be a header."""


def words_of(title: str) -> list[str]:
    """Cut a column's title into words: `ImageId` and `image id` are both image and id."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold())


def is_one_of(title: str, names: frozenset[str]) -> bool:
    """Match a name, its plural, and a form such as `answers.text`."""
    key = "_".join(words_of(title))
    stem = key.removesuffix("_text")
    return not names.isdisjoint((key, stem, stem.removesuffix("s")))
