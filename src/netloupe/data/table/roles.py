"""The resolver, which gives each column of a table its role.

A column gets a role because the user named it, because training used it, or because it is the only
one whose name and type fit. Anything less certain is an error that gives the flag to settle it.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from netloupe.data.named_splits import SPLIT_NAMES
from netloupe.data.request import NONE, Request, Roles
from netloupe.data.table import names
from netloupe.data.table.paths import DEEPEST, locate
from netloupe.data.table.table import Column, Table, is_category, quoted
from netloupe.errors import UserError

FEWEST_IDS = 10  # different values, for a recurring id such as `lesion_id` to be a group


class Resolver:
    def __init__(self, table: Table, request: Request) -> None:
        self.table, self.request = table, request
        self.columns: dict[str, list[Column]] = {}  # by role, once that is decided
        self.format = request.format  # which gains what is learned from the cells
        self._files: dict[Column, list[str] | None] = {}
        for role, wanted in reversed(request.roles._asdict().items()):  # the inputs come last
            if wanted == NONE and table.get(NONE[0]) is None:
                self.columns[role] = []
            elif wanted:
                self.columns[role] = [column for name in wanted for column in self._named(name)]
        for role, wanted in request.trained._asdict().items():
            if wanted and role not in self.columns and role not in ("id", "split"):
                self._inherit(role, wanted)
        marks = (c for c in self.table.columns if c.is_called(names.SPLITS) and c in self.free)
        self.columns["split"] = [c for c in marks if c.share(split_in) == 1][:1]
        named = [c for role, columns in self.columns.items() for c in columns if role != "input"]
        inputs = self.columns.get("input", [])
        named += [] if request.task == "forecast" else inputs  # a series is its own input
        if twice := [c for listed in (named, inputs) for c, n in Counter(listed).items() if n > 1]:
            where = f"Column {twice[0].name!r} of {table.source}"
            raise UserError(f"{where} is named twice. Give it one role.")

    def _named(self, name: str) -> list[Column]:
        """Find a column by name. `t*` finds all those such as `t1` that have no role yet."""
        if not name.endswith("*") or self.table.get(name):
            return [self.table[name]]
        pattern = re.compile(rf"{re.escape(name[:-1])}[\W_]*\d.*", re.IGNORECASE)
        return [c for c in self.free if pattern.fullmatch(c.name)] or [self.table[name]]

    def _inherit(self, role: str, wanted: Sequence[str]) -> None:
        """Give a role to the columns that had it in training, if this table has them."""
        table, labelled = self.table, self.request.labelled
        is_needed = role == "input" or (role == "target" and labelled)
        columns = [column for name in wanted if (column := table.get(name))]
        is_by_number = all(map(str.isdecimal, wanted))
        # A number says nothing once the column has a name, or in a file without its targets.
        is_renamed = any(column.name not in wanted for column in columns)
        has_moved = is_renamed or (not labelled and role != "input")
        if wanted == NONE and not columns:
            self.columns[role] = []
        elif is_by_number and has_moved:
            return
        elif len(columns) == len(wanted):
            self.columns[role] = columns
        elif is_needed and table.has_header and not is_by_number and len(table.columns) > 1:
            missing = next(name for name in wanted if not table.get(name))
            raise UserError(
                f"{table.source} has no column {missing!r}, which the training data has. Rename "
                f"one, or in evaluate and predict name it with --{role}. {table.choices()}"
            )

    @property
    def guesses_input(self) -> bool:
        return self.request.is_training and not self.request.roles.input

    @property
    def free(self) -> list[Column]:
        """Return the columns that hold something and have no role yet."""
        taken = {column for columns in self.columns.values() for column in columns}
        return [c for c in self.table.columns if c not in taken and c.type != "empty"]

    def of_type(self, *types: str) -> list[Column]:
        return [column for column in self.free if column.type in types]

    def pick(
        self, role: str, what: str, candidates: Sequence[Column], usual: frozenset[str]
    ) -> Column:
        """Give a role to the one candidate with a usual name, or else to the only candidate."""
        if role not in self.columns:
            exact = [column for column in candidates if column.title.casefold() in usual]
            named = [column for column in candidates if column.is_called(usual)]
            hinted = [column for column in candidates if column.mentions(usual)]
            choices = (fits for fits in (exact, named, candidates, hinted) if len(fits) == 1)
            if (chosen := next(choices, None)) is None:
                raise self.ambiguous(role, what)
            self.columns[role] = list(chosen)
        if (count := len(self.columns[role])) != 1:
            raise UserError(f"{self.request.task} takes one --{role} here, not {count}.")
        return self.columns[role][0]

    def ambiguous(self, role: str, what: str) -> UserError:
        table = self.table
        if len(table.columns) == 1 and self.request.labelled:
            return UserError(
                f"{table.source} has only one column. Give a table of inputs and their answers, "
                "with commas, semicolons or tabs between them."
            )
        question = f"Which column of {table.source} holds the {what}?"
        return UserError(f"{question} Name it with --{role}. {table.choices()}")

    def files(
        self, column: Column, suffixes: Collection[str], depth: int = DEEPEST
    ) -> list[str] | None:
        """Return the files that a column names, if they are within `depth` folders of the table."""
        if column not in self._files:
            split = "train" if self.request.labelled else ""
            self._files[column] = locate(self.table, column, suffixes, split, depth)
        return self._files[column]

    def resolve_groups(self) -> list[Column]:
        """Find a speaker, a patient or the like: by its name, or as an id that recurs."""
        if "group" not in self.columns:
            targets = [column.cells for column in self.columns.get("target", ())]

            def can_group(column: Column) -> bool:
                recurs = 1 < column.distinct < len(self.table) and not column.is_sparse
                if not recurs or (column.type == "number" and not column.is_whole):
                    return False
                # Each class's own number or name is the label over again.
                pairs = set(zip(column.cells, *targets, strict=True))
                return not targets or not len(pairs) == column.distinct == len(set(targets[0]))

            named = [c for c in self.free if c.is_called(names.GROUPS) and c.type != "time"]
            ids = [c for c in self.of_type("id") if c.is_named_id and c.distinct >= FEWEST_IDS]
            # A person matters more than one of their sessions, and a wide group more than a narrow.
            named.sort(key=lambda column: (not column.is_called(names.PEOPLE), column.distinct))
            self.columns["group"] = list(filter(can_group, named + ids))[:1]
        return self.columns["group"]

    def ids(self) -> list[Column]:
        """Return the columns that identify a row to the user, which may include the input."""
        inputs = [column for column in self.columns.get("input", ()) if column.type == "id"]
        groups = self.columns.get("group", [])
        ids = {*self.of_type("id", "path"), *inputs, *(c for c in groups if c.is_named_id)}
        return [column for column in self.table.columns if column in ids]

    def _resolved(self) -> dict[str, list[Column]]:
        """Return the columns by role. Ids that have no other role are the id columns."""
        return {"id": self.of_type("id"), **self.columns}

    def roles(self) -> Roles:
        """Name the columns of each role, so that later files can be read in the same way."""
        roles = {role: tuple(c.name for c in columns) for role, columns in self._resolved().items()}
        wanted = self.request.roles._asdict()
        return Roles(**roles | {role: NONE for role in wanted if wanted[role] == NONE})

    def summary(self) -> list[dict[str, str]]:
        """Describe each column. One that is both input and target is listed as a target."""
        resolved = self._resolved()
        roles = {c: role for role in ("input", *Roles._fields[1:]) for c in resolved.get(role, ())}
        return [
            {"name": column.name, "type": column.type, "role": roles.get(column, "ignored")}
            for column in self.table.columns
        ]

    def unreadable_input(self, column: Column) -> UserError:
        """Explain why a column of ids, paths or bytes cannot be an input."""
        where = f"Column {quoted([column])} of {self.table.source}"
        if column.type == "binary":
            return UserError(
                f"{where} holds images, sounds or bytes. Save them as files, and list the paths."
            )
        noun = "ids" if column.type == "id" else "paths"
        return UserError(
            f"{where} holds {noun} such as {column.sample[0][:80]!r}, and no such files were "
            "found. Put the images, sounds or other files in a folder beside the table, or name a "
            "column of texts with --input. To learn from their own spelling, add "
            f"--input {column.name!r} --set tokens=characters."
        )


def split_in(cell: str) -> str | None:
    """Return the split that a cell such as `Training` or `dev` names."""
    return SPLIT_NAMES.get(cell.lower()) or ("test" if cell.lower().endswith("test") else None)


def longest_texts(columns: Sequence[Column]) -> list[Column]:
    """Return the columns whose texts are at least a third as long as the longest column's."""
    longest = max((column.letters for column in columns), default=0)
    return [column for column in columns if 3 * column.letters >= longest]


def could_be_labels(column: Column) -> bool:
    if column.is_called(names.LABELS):
        return True
    if column.type in ("path", "time", "binary") or column.is_sparse:
        return False
    return is_category(column.cells) or (column.type != "id" and 1 < column.distinct < 10)
