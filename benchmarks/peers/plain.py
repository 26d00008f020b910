"""Plain PyTorch with torch's own layers and defaults: `plain.py JOB FOLDER` prints a test score."""

import torch
from common import EPOCHS, HORIZON, main
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class Pictures(nn.Sequential):
    def __init__(self, x, y):
        layers, channels = [], x.shape[3]
        for filters, pools in ((32, True), (64, False), (64, True), (128, True)):
            layers += [
                nn.Conv2d(channels, filters, 3, padding=1, bias=False),
                nn.BatchNorm2d(filters),
            ]
            layers, channels = [*layers, nn.ReLU(), *[nn.MaxPool2d(2)] * pools], filters
        super().__init__(*layers, nn.Flatten(), nn.Dropout(0.2), nn.Linear(128 * 9, y.max() + 1))

    def forward(self, x):
        return super().forward(x.permute(0, 3, 1, 2))


class Words(nn.Module):
    def __init__(self, x, y):
        super().__init__()
        self.tags, self.dropout = y.ndim == 2, nn.Dropout(0.4)
        self.embedding = nn.Embedding(x.max() + 1, 128)
        nn.init.uniform_(self.embedding.weight, -0.05, 0.05)
        self.lstm = nn.LSTM(128, 128 if self.tags else 64, batch_first=True, bidirectional=True)
        self.dense = nn.Linear(2 * self.lstm.hidden_size, y.max() + 1)

    def forward(self, x):
        lengths = (x > 0).sum(1)
        x = x[:, : lengths.max()]
        x = x.masked_fill(torch.rand(x.shape) < 0.05 * self.training, 1)
        packed = pack_padded_sequence(self.dropout(self.embedding(x)), lengths, True, False)
        states = pad_packed_sequence(self.lstm(packed)[0], True, 0 if self.tags else -1)[0]
        return self.dense(self.dropout(states if self.tags else states.amax(1)))


class Series(nn.Module):
    """Each column alone, in patches of a day, measured from its window's mean."""

    def __init__(self, x, y):
        super().__init__()
        self.gru, self.dense = nn.GRU(24, 256, batch_first=True), nn.Linear(256, HORIZON)

    def forward(self, x):
        level = x.mean(1, keepdim=True)
        state = self.gru((x - level).mT.reshape(-1, x.shape[1] // 24, 24))[1][0]
        return self.dense(state).view(len(x), -1, HORIZON).mT + level


def train(job, x, y, test):
    torch.manual_seed(0)
    made, size, rate = {
        "images": (Pictures, 128, 5e-3), "sentiment": (Words, 32, 2e-3),
        "tagging": (Words, 32, 1e-2), "forecasting": (Series, 64, 1e-3),
    }[job]  # fmt: skip
    model, (x, y, test) = made(x, y), map(torch.from_numpy, (x, y, test))
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    steps = EPOCHS[job] * -(-len(x) // size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps)
    for _ in range(EPOCHS[job]):
        for rows in torch.randperm(len(x)).split(size):
            outputs = model(x[rows])
            if job == "tagging":
                wanted = y[rows, : outputs.shape[1]]
                loss = nn.functional.cross_entropy(outputs.mT, wanted, ignore_index=0)
            elif job == "forecasting":
                loss = nn.functional.l1_loss(outputs, y[rows])
            else:
                loss = nn.functional.cross_entropy(outputs, y[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    with torch.no_grad():
        return torch.cat(
            [model.eval()(x) for x in test.split(size if job == "images" else 4096)]
        ).numpy()


if __name__ == "__main__":
    main(train)
