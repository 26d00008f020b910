"""The session of a page that has no model of the user's."""

from typing import Any

from PIL import ImageOps
from torch import nn

from netloupe.explorer.params import Params, layer_param
from netloupe.explorer.preprocessing import Preprocessing, plain
from netloupe.explorer.sessions.module import ModuleSession
from netloupe.explorer.sessions.traced import SequenceTrace, TracedInput
from netloupe.nn import cells
from netloupe.probe import latch, recurrences, trace


class LessonSession(ModuleSession):
    """Has a picture for the convolution lessons, and a small network of each cell."""

    is_lesson = True

    def __init__(self, input: Any = None) -> None:
        resize = plain(3, 192, 192).transform
        square = Preprocessing(lambda image: resize(ImageOps.fit(image, (192, 192))), "")
        super().__init__("Lessons", nn.Identity(), input, prepare=square)
        self.recurrent_names = sorted(cells.BY_NAME, key=lambda name: name != "gru_original")

    def sequence_trace(self, params: Params, traced: TracedInput | None = None) -> SequenceTrace:
        layer, x = latch(layer_param(params, cells.BY_NAME))
        tokens = [f"{number:.1f}{' ★' if marked else ''}" for number, marked in x[:, 0].tolist()]
        return SequenceTrace(layer, (x,), recurrences(trace(layer, x))[""], tokens)
