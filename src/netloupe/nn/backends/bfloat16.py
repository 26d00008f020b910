"""A wide LSTM in bfloat16 through oneDNN, which trains it about twice as fast as float32 can."""

from torch import nn

from netloupe.nn.recurrent import enable_backend


def halve_lstms(model: nn.Module) -> None:
    """Let a model's wide LSTMs use bfloat16. The processor should have instructions for it."""
    enable_backend(model, "bfloat16")
