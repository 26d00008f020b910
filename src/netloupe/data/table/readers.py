"""Reading a file or a data frame into a table. Each format is a library call and a few lines."""

import csv
import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from netloupe.data.files import read_lines, suffix
from netloupe.data.request import Frame, Request, Source
from netloupe.data.table import names, records
from netloupe.data.table.layout import Row, table_from
from netloupe.data.table.table import NUMBER, TIME, Table, as_text, is_category
from netloupe.errors import UserError, listing

SPREADSHEETS, RECORDS = {".xlsx", ".xlsm", ".xls", ".ods"}, {".jsonl", ".ndjson", ".json"}
DELIMITED = {".csv", ".tsv", ".tab", ".txt"}
SUFFIXES = {".parquet", ".ts", *DELIMITED, *SPREADSHEETS, *RECORDS}
SNIFFED = 200, 20_000  # lines and characters
_FASTTEXT = re.compile(r"(?<!\S)__label__(\S+?)(?: ,)?(?!\S)")
_NUMBERED = re.compile(r"(-?\d{1,3})(?: +(.*))?")
_LISTED_FILE = re.compile(
    r"(?i)([^\t,;|]+?\.(?:jpe?g|png|bmp|tiff?|webp|gif|wav|flac|mp[34]|ogg|m4a|avi|csv)) +(.+)"
)


def format_of(path: Path) -> str:
    """Return the suffix that tells a file's format, which for `a.csv.gz` is `.csv`."""
    return suffix(path.stem if suffix(path) == ".gz" else path)


def read_table(source: Source, request: Request, lines: list[str] | None = None) -> Table:
    """Read a source in any format. `lines` are those of a text file that has been read already."""
    if isinstance(source, Frame):
        return records.from_pandas(source, source.frame)
    ending = format_of(source)
    if ending == ".parquet":
        return records.from_parquet(source)
    if ending in SPREADSHEETS:
        return table_from(source, _read_sheet(source, request.format.sheet), "row", request)
    lines = read_lines(source, request.format.encoding) if lines is None else lines
    if ending in RECORDS:
        return records.from_json(source, lines)
    return _read_ts(source, lines) if ending == ".ts" else _from_lines(source, lines, request)


def _from_lines(path: Path, lines: list[str], request: Request) -> Table:
    if not request.format.separator and (table := labelled_lines(path, lines)):
        return table
    lines = [line.replace("\0", "") for line in lines]
    if lines and re.fullmatch(r'"?sep=."?', lines[0]):  # Excel's hint
        lines[0] = ""
    separator = _separator_of(lines, request)
    table = table_from(path, _split_rows(path, lines, separator), "line", request)
    return replace(table, separator=separator)


def labelled_lines(path: Path, lines: list[str]) -> Table | None:
    """Read lines with a space after the first field: fastText's, `3 a text` or `a.png cat`."""
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    if not numbers:
        return None
    filled = (lines[number - 1].strip() for number in numbers)
    if _FASTTEXT.search(first := lines[numbers[0] - 1]) and not re.search(r"__\S+[\t,]", first):
        rows = [(_FASTTEXT.findall(line), _FASTTEXT.sub("", line).strip()) for line in filled]
        return Table.of(path, ["label", "text"], zip(*rows, strict=True), numbers)
    words = first.split()
    has_header = len(numbers) > 1 and len(words) == 2 and names.is_one_of(words[0], names.FILES)
    if has_header:  # above a list of files
        first, numbers = lines[numbers[1] - 1], numbers[1:]
        next(filled)
    pattern = _LISTED_FILE if _LISTED_FILE.fullmatch(first.strip()) else _NUMBERED
    pairs = []
    for line in filled:
        if not (match := pattern.fullmatch(line)):
            return None
        pairs.append((match[1], match[2] or ""))
    firsts, rests = zip(*pairs, strict=True)
    has_words = any(re.search(r"[^\W\deE]", rest) for rest in rests)
    # Texts that start with a number, each with a label after a separator, are a delimited table.
    ends = [match[1] for rest in rests if (match := re.search(r"[,;\t|]([^,;\t|]*)$", rest))]
    is_regular = len({len(re.findall(r"[,;\t|]", rest)) for rest in rests}) == 1
    is_delimited = len(ends) == len(rests) and (is_regular or is_category(ends))
    if pattern is not _LISTED_FILE and (is_delimited or not (has_words and is_category(firsts))):
        return None
    return Table.of(path, words if has_header else None, [firsts, rests], numbers, is_plain=True)


def _separator_of(lines: list[str], request: Request) -> str:
    """Return the separator that the user set, or else CleverCSV's. A single column gets a tab."""
    if name := request.format.separator:
        if len(name := {"tab": "\t", "\\t": "\t", "space": " "}.get(name, name)) != 1:
            raise UserError(f"separator must be one character, tab or space, got {name!r}.")
        return name
    top = [line for line in lines[: SNIFFED[0]] if line]
    if not request.labelled and top and top[0].strip('" ') in request.trained.input:
        return "\t"
    # With numbers made alike, the files of one data set give the same sample, and it is cached.
    sample = re.sub(r"-?\d+", "0", "\n".join(top)[: SNIFFED[1]])
    is_one_column = re.fullmatch(r"[^,\n]*[^\W\d][^,\n]*(\n0(,0)?)+\n?(0,?)?", sample)
    if is_one_column or sum(bool(re.search(r"[;\t].", line)) for line in top) > 0.9 * len(top):
        sample = sample.replace("0,0", "0.0")  # decimal commas
    if re.fullmatch(r'"[^"]*"( "[^"]*")+', top[0] if top else ""):  # a header as R writes it
        return " "
    return _sniff(sample) or (" " if _are_spaced_numbers(lines) else "\t")


@lru_cache(maxsize=16)
def _sniff(sample: str) -> str | None:
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(",;\t|")) if sample else None
    return dialect.delimiter if dialect else None


def _split_rows(path: Path, lines: list[str], separator: str) -> list[Row]:
    lines = [line.strip() for line in lines] if separator == " " else lines
    csv.field_size_limit(max(csv.field_size_limit(), 2**27))
    ended = (f"{line}\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, strict=True, skipinitialspace=True)
    # Text between tabs or bars is often written raw, and then a quote is only a character.
    counts = {line.count(separator) for line in lines if line} if separator in "\t|" else set()
    is_regular = len(counts) == 1 and counts != {0}
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append(Row(line, [cell.strip() for cell in cells]))
            line = reader.line_num + 1
        is_raw = is_regular and len(rows) < len(lines)
    except csv.Error:
        if not (is_raw := is_regular or separator == "\t"):
            raise _unclosed(path, line) from None
    if is_raw:
        return [Row(n, [c.strip() for c in x.split(separator)]) for n, x in enumerate(lines, 1)]
    if len(rows) < len(lines):
        _refuse_stray_quotes(path, rows, separator)
    return rows


def _refuse_stray_quotes(path: Path, rows: list[Row], separator: str) -> None:
    """Stop if two stray quotes have made one cell of several rows, each with its own label."""
    firsts, lasts = ({row.cells[i] for row in rows if row.cells[1:]} - {""} for i in (0, -1))
    for line, cells in rows:
        for cell in (cell for cell in cells if "\n" in cell):
            inner = [text.split(separator) for text in cell.split("\n")]
            end_in_labels = all(row[1:] and row[-1] in lasts for row in inner[:-1])
            if end_in_labels or all(row[1:] and row[0] in firsts for row in inner[1:]):
                raise _unclosed(path, line)


def _unclosed(path: Path, line: int) -> UserError:
    return UserError(
        f"{path}, line {line} has a double quote that is not closed at the end of its cell. Put "
        'the whole cell in double quotes, and write "" for one inside it.'
    )


def _are_spaced_numbers(lines: list[str]) -> bool:
    rows = [line.split() for line in lines[-50:] if line.strip()]
    widths = Counter(map(len, rows))
    values = [bool(NUMBER.fullmatch(c) or TIME.fullmatch(c)) for row in rows for c in row[:20]]
    is_regular = bool(rows) and max(widths.values()) > 0.8 * len(rows) and 1 not in widths
    is_grouped = all(re.fullmatch(r"-?\d{1,3}( \d{3})+([.,]\d+)?", x.strip()) for x in lines[-3:])
    return is_regular and not is_grouped and sum(values) > 0.6 * len(values)


def _read_sheet(path: Path, wanted: str | None) -> list[Row]:
    """Read the named sheet, or else the only visible one that holds anything."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            every, sheets = book.sheet_names, {}
            for number, about in enumerate(book.sheets_metadata, 1):
                is_default = wanted is None and about.visible == SheetVisibleEnum.Visible
                is_wanted = (wanted or "").casefold() in (about.name.casefold(), str(number))
                if is_default or is_wanted or len(every) == 1:
                    sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
                    sheets[about.name] = sheet.to_python(skip_empty_area=False)
    except (CalamineError, OSError) as error:
        raise UserError(f"{path} cannot be read as a spreadsheet: {error}") from None
    filled = [sheets[wanted]] if wanted in sheets else [rows for rows in sheets.values() if rows]
    if len(filled) != 1 and (wanted or len(every) > 1):
        raise UserError(f"{path} has the sheets {listing(every, 20)}. Name one: --set sheet=NAME.")
    return [Row(n, list(map(as_text, cells))) for rows in filled for n, cells in enumerate(rows, 1)]


def _read_ts(path: Path, lines: list[str]) -> Table:
    """Read the UCR and UEA archives' format: channels, then any label, with colons between."""
    header = " ".join(line.lower() for line in lines if line.startswith("@"))
    if "@data" not in header or re.search(r"@timestamps\s+true", header):
        raise UserError(f"{path} must have a line @data, and series without time stamps below it.")
    numbers = [n for n, line in enumerate(lines, 1) if line.strip()[:1] not in "#@%"]
    rows = [lines[number - 1].strip().split(":") for number in numbers]
    for number, row in zip(numbers, rows, strict=True):
        if len(row) != len(rows[0]):
            raise UserError(f"{path}, line {number} has other channels than line {numbers[0]}.")
    columns = list(zip(*rows, strict=True))
    labels = [columns.pop()] if columns and re.search(r"label\s+true", header) else []
    channels = [[cell.split(",") for cell in cells] for cells in columns]
    titles = [*(f"channel {i + 1}" for i in range(len(channels))), "label"]
    return Table.of(path, titles, [*channels, *labels], numbers)
