"""What a run predicts for an input, where no other view takes one."""

from netloupe.explorer.view import ANSWER, View

VIEW = View("The prediction", ANSWER, lambda session: session.has_run, [], preview_rank=4)
