"""From the arguments of `netloupe.explore` to the explorer's page."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from netloupe.data.memory import sources
from netloupe.errors import UserError
from netloupe.explorer.loading import names_a_model, open_model, read_array, refuse_weights
from netloupe.explorer.page import Explorer
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.sessions.board import BoardSession
from netloupe.explorer.sessions.forecast import ForecastSession
from netloupe.explorer.sessions.lessons import LessonSession
from netloupe.explorer.sessions.module_output import Choice
from netloupe.explorer.sessions.music import MusicSession
from netloupe.explorer.sessions.run import RunSession
from netloupe.explorer.sessions.text import GeneratorSession, TranslatorSession
from netloupe.recipes.own import OWN, UserNetwork
from netloupe.runs import folder
from netloupe.tasks import compose, forecast, generate, play, translate
from netloupe.training import compare as comparing

# The tasks whose pages have controls of their own. A `RunSession` serves any other.
SESSIONS: dict[type, type[RunSession]] = {
    translate.Translate: TranslatorSession,
    generate.Generate: GeneratorSession,
    compose.Compose: MusicSession,
    forecast.Forecast: ForecastSession,
    play.Play: BoardSession,
}


def session_class(run: folder.RunRecord) -> type[RunSession]:
    bases = type(run.pipeline.task).__mro__
    return next((SESSIONS[base] for base in bases if base in SESSIONS), RunSession)


def _load(path: Path, networks: Sequence[UserNetwork]) -> folder.RunRecord:
    """Open a run. If it has a user's network, that is the one of its name, or the only one."""
    run = folder.read(path)
    named = [network for network in networks if OWN + network.name == run.settings["model"]]
    return folder.build(run, next(iter(named or networks), None) if run.contract else None)


def open_explorer(
    source: Any,
    input: Any,
    data: Any,
    against: Any,
    beside: Any,
    preprocess: Callable[[Any], Any] | None,
    classes: Sequence[str] | None,
    output: Choice,
    networks: Sequence[UserNetwork] = (),
) -> Explorer:
    def open_source(source: Any, input: Any = None, data: Any = None) -> list[Session]:
        if names_a_model(source):
            if data is not None and not isinstance(data, Path):
                raise UserError("A model of your own takes class folders as its data.")
            return [open_model(source, input, data, preprocess, classes, output)]
        refuse_weights(source)
        if source is not against and (preprocess or classes or output is not None):
            raise UserError("A run has its own preprocessing, classes and output. Leave those out.")
        if isinstance(source, folder.RunRecord):
            return [session_class(source)(source, input, data)]
        if isinstance(source, list) and all(isinstance(run, folder.RunRecord) for run in source):
            runs = source
        elif isinstance(source, str | os.PathLike):
            paths = comparing.runs_in(Path(source)) or [Path(source)]
            runs = [_load(path, networks) for path in paths]
        else:
            raise UserError(
                "The first argument is a run, its folder, a model's name or an nn.Module, not "
                f"{'a class' if isinstance(source, type) else type(source).__name__}."
            )
        return [session_class(run)(run, input, data, runs if len(runs) > 1 else ()) for run in runs]

    if source is None:
        if data is not None or against or beside is not None:
            raise UserError("The lessons take no data and nothing to compare. Name a source too.")
        return Explorer([LessonSession(input)])
    sessions = open_source(source, input, None if data is None else sources.open_source(data))
    open_other = cache(lambda: open_source(against)[0])  # once for all the runs of a folder
    for session in sessions:
        session.beside = None if beside is None else session.take(read_array(beside))
        if against is not None:
            session.compare_with(open_other)
    return Explorer(sessions)
