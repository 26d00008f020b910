"""Opens a model that the user names: a module, timm:NAME, torchvision:NAME or FILE.py:NAME."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from netloupe.data.files import run_script
from netloupe.errors import UserError
from netloupe.explorer.preprocessing import Preprocessing, picture_channels, try_on
from netloupe.explorer.sessions.module import ModuleSession
from netloupe.explorer.sessions.module_output import Choice
from netloupe.models.pretrained import Pretrained, describe_timm, from_timm, from_torchvision

LIBRARIES = {"timm": from_timm, "torchvision": from_torchvision}


def names_a_model(source: object) -> bool:
    """Return whether a source is a model or its name, and not a run or its folder."""
    if not isinstance(source, str) or os.path.isdir(source):
        return isinstance(source, nn.Module)
    return source.partition(":")[0] in LIBRARIES or ".py:" in source or source.endswith(".py")


def refuse_weights(source: object) -> None:
    """A file of weights is never opened, as loading one can run code."""
    if isinstance(source, Mapping):
        what = f"The first argument is a model, not {type(source).__name__}. A state dict"
    elif isinstance(source, str | os.PathLike) and os.path.isfile(source):
        if (folder := Path(source).parent / "run.json").is_file():
            raise UserError(f"{source} is a file of a run. Give its folder, {folder.parent}.")
        what = f"{source} is a file, not a run's folder. A checkpoint"
    else:
        return
    raise UserError(
        f"{what} holds only weights, without the model's code. Build the model and load its "
        "weights in a function of a Python file, and name that as FILE.py:NAME. In Python, give "
        "the nn.Module itself."
    )


def open_model(
    source: str | nn.Module,
    input: Any = None,
    data: Path | None = None,
    preprocess: Callable[[Any], Any] | None = None,
    classes: Sequence[str] | None = None,
    output: Choice = None,
) -> ModuleSession:
    known: Pretrained | None = None
    if isinstance(source, nn.Module):
        name, model = type(source).__name__, source
    elif (library := source.partition(":"))[0] in LIBRARIES:
        known = LIBRARIES[library[0]](library[2])
        name, model = source, known.model
    else:
        name, model, defined = _from_file(source)
        input = defined.get("example_input") if input is None else input
        preprocess = preprocess or defined.get("preprocess")
        classes = defined.get("classes") if classes is None else classes
        output = defined.get("output") if output is None else output
    channels = picture_channels(model) or 3
    if known is None and hasattr(model, "pretrained_cfg") and channels == 3:
        known = describe_timm(model)
    steps = getattr(preprocess, "transforms", ())  # a torchvision Compose may normalise
    undo = next(((s.mean, s.std) for s in steps if hasattr(s, "mean") and hasattr(s, "std")), ())
    prepare = preprocess and Preprocessing(
        preprocess, "Prepared by your function.", channels, *undo
    )
    if known and not prepare and _runs_on(model, known.preprocess(Image.new("RGB", (8, 8)))):
        note = "Resized, cropped and normalised as its weights expect."
        prepare = Preprocessing(known.preprocess, note, channels, known.mean, known.std)
    labels = known.classes if known and classes is None else classes
    session = ModuleSession(name, model, read_array(input), data, prepare or None, labels, output)
    session.examples  # noqa: B018 - data that was asked for must fail now, not on the page
    return session


def _runs_on(model: nn.Module, x: torch.Tensor) -> bool:
    """A timm model may have been made for another size than its record says."""
    try:
        try_on(model, x)
    except UserError:
        return False
    return True


def read_array(input: Any) -> Any:
    """Return a .npy file's numbers, or any other input as it is."""
    if not isinstance(input, str | os.PathLike) or Path(input).suffix.lower() != ".npy":
        return input
    try:
        x = torch.from_numpy(np.load(input, allow_pickle=False))
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise UserError(f"{input} cannot be read as an array of numbers: {error}") from None
    return x.float() if x.is_floating_point() else x


def _from_file(source: str) -> tuple[str, nn.Module, dict[str, Any]]:
    file, _, name = source.rpartition(":")
    if not file.endswith(".py"):
        raise UserError(f"Name the model in the file too, as in {source}:model.")
    defined = run_script(file)
    model = defined.get(name)
    if callable(model) and not isinstance(model, nn.Module):
        try:
            model = model()
        except Exception as error:  # the user's own code
            problem = f"{type(error).__name__}: {error}"
            raise UserError(f"{name}() in {file} failed: {problem}") from error
    if not isinstance(model, nn.Module):
        raise UserError(
            f"{file} has no model {name!r}. Name an nn.Module, or a class or function that makes "
            "one without arguments."
        )
    return f"{Path(file).name}:{name}", model, defined
