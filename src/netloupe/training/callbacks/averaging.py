"""A running average of the weights, which is what gets validated and kept."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from netloupe.runs.history import Checkpoint
from netloupe.training.loop import Callback, Trainer

SPAN = 0.1  # the average covers about this much of the steps so far
EVERY = 4  # steps


class WeightAveraging(Callback):
    """Makes `pipeline.model` follow the model that is trained."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.model = trainer, trainer.pipeline.model
        self.model.load_state_dict(weights := trainer.model.state_dict())  # those of rank 0
        self.constants = {b.data_ptr() for n, b in self.model.named_buffers() if n not in weights}
        self.averaged = AveragedModel(nn.Identity(), use_buffers=True)
        self.averaged.module = self.model  # and not a copy of it
        self.averaged.n_averaged += 1  # or else the first update would overwrite the average
        self.updated_at = 0

    def update(self) -> None:
        step = self.trainer.step
        weight = min(1.0, (step - self.updated_at) / (1 + SPAN * step))
        constants = self.constants  # a mask of -inf among them would become NaN

        def lerp(averages: Sequence[Tensor], latest: Sequence[Tensor], _: object) -> None:
            for average, tensor in zip(averages, latest, strict=True):
                if average.is_floating_point() and average.data_ptr() not in constants:
                    average.lerp_(tensor, weight)

        self.averaged.multi_avg_fn, self.updated_at = lerp, step
        self.averaged.update_parameters(self.trainer.model)

    def on_step_end(self) -> None:
        if self.trainer.step % EVERY == 0:
            self.update()

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        checkpoint.facts["averaged_at"] = self.updated_at
        checkpoint.add_group("average", self.model.state_dict())

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.updated_at = checkpoint.facts["averaged_at"]
        self.model.load_state_dict(checkpoint.group("average"))
