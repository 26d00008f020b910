"""Keeping one view's failure on someone's model from costing the rest of the page."""

from collections.abc import Iterator
from contextlib import contextmanager

from netloupe.errors import UserError, log


class ViewError(UserError):
    """Computing a view failed in a way that no check foresaw. Its cause has the traceback."""


@contextmanager
def contained(what: str) -> Iterator[None]:
    """Turn any failure into an error that the page can show in the view's place."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        message = f"{what} failed on this model: {type(error).__name__}: {error}"
        log.warning(message)
        log.debug("Its traceback:", exc_info=True)
        raise ViewError(message) from error
