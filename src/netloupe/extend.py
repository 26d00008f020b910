"""The public parts from which to write a modality, a task or a recipe. See docs/extending.md."""

from netloupe.data.batching import Padded, Ragged, Stacked
from netloupe.data.display import InputForm
from netloupe.data.examples import Example
from netloupe.data.modality import Modality
from netloupe.data.readers import Reader
from netloupe.data.request import Reading
from netloupe.models.base import Encoder, Model, Parts
from netloupe.models.classifiers import SequenceClassifier
from netloupe.models.encoders.words import WordEncoder
from netloupe.models.pooling import RecurrentPooling
from netloupe.recipes.layers import recurrent_layer
from netloupe.recipes.recipe import Recipe
from netloupe.recipes.registry import find_recipe
from netloupe.storage import stored
from netloupe.tasks.display import StepAnswers, Wording
from netloupe.tasks.task import EvalBatch, Task

__all__ = [
    "Encoder",
    "EvalBatch",
    "Example",
    "InputForm",
    "Modality",
    "Model",
    "Padded",
    "Parts",
    "Ragged",
    "Reader",
    "Reading",
    "Recipe",
    "RecurrentPooling",
    "SequenceClassifier",
    "Stacked",
    "StepAnswers",
    "Task",
    "WordEncoder",
    "Wording",
    "find_recipe",
    "recurrent_layer",
    "stored",
]
