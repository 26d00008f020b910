"""What people call their columns. A name is matched in lower case, with _ between its words."""

import re


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


TEXTS = _names("text sentence review message comment tweet content utterance")
LABELS = _names("label target class category sentiment intent")
FILES = _names("path file filename filepath file_name fname image img audio wav video clip")
IDS = _names("id idx index uuid guid key unnamed_0 index_level_0")

SOURCES = _names("source src input context passage story")
QUESTIONS = _names("question query")
ANSWERS = _names("target tgt trg output translation answer caption summary")
TRANSCRIPTS = _names("text transcript transcription sentence label")
LANGUAGES = _names("english german french spanish chinese japanese")
STARTS = _names("offset start begin start_time start_s start_sec start_seconds onset")
ENDS = _names("end stop end_time stop_time end_s end_sec end_seconds")
DURATIONS = _names("duration dur")

DOCUMENTS = TEXTS | _names("abstract document body")
WORDS = _names("word token form text")
TAGS = _names("tag ner_tag ner label slot upos bio iob")
TERMS = _names("term keyword keyphrase keyterm phrase key_term")
SENTENCES = _names("sentence sentence_id sentence_idx sentence_no sentence_number sent sent_id")

GROUPS = _names(
    "speaker client patient subject participant person writer author user performer actor "
    "session recording group"
)
SERIES = _names(
    "id series key shop store branch dept item product sku unit engine machine device sensor "
    "meter station site location city region country ticker symbol customer"
)
TIMES = _names("date time timestamp datetime date_time ds t step cycle period epoch")
DATE_PARTS = {
    "year": _names("year yr yy yyyy jahr année año"),
    "quarter": _names("quarter qtr q"),
    "month": _names("month mo mon mnth mm monat mois mes"),
    "week": _names("week wk week_of_year"),
    "day_of_year": _names("doy day_of_year dayofyear julian_day yday"),
    "day": _names("day dy dd da day_of_month dayofmonth tag jour día"),
    "weekday": _names("weekday day_of_week dayofweek dow"),
    "hour": _names("hour hr hh hour_ending stunde heure hora"),
    "minute": _names("minute min mn mi mm"),
    "second": _names("second sec ss"),
}

HEADINGS = TEXTS.union(
    LABELS, FILES, IDS, SOURCES, QUESTIONS, ANSWERS, TRANSCRIPTS, LANGUAGES, DOCUMENTS, TERMS,
    _names("date time timestamp datetime year speaker title description feedback lyric poem"),
)  # fmt: skip
"""A row that holds one of these is likely to be a header."""


def words_of(title: str) -> list[str]:
    """Cut a column's title into words: `ImageId` and `image id` are both image and id."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold())


def is_one_of(title: str, names: frozenset[str]) -> bool:
    """Match a name, its plural, and forms such as `answers.text` and `speaker_id`."""
    key = "_".join(words_of(title))
    bare = re.sub(r"_(text|id|name|no|nbr|number|code)$", "", key)
    return bool({key, bare, bare.removesuffix("s")} & names)
