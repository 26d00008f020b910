"""A user's file, as `netloupe explore FILE.py:NAME` takes it. The weights are seeded."""

import torch
from torch import nn
from torchvision.transforms import v2

classes = ["bar", "cross", "post", "<b>other</b>"]
preprocess = v2.Compose([v2.Resize((20, 24)), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Conv2d(3, 6, 5, stride=2, padding=2)
        self.conv = nn.Conv2d(6, 6, 3, padding=2, dilation=2, bias=False)
        self.norm = nn.BatchNorm2d(6)
        self.relu = nn.ReLU(inplace=True)
        self.last = nn.Conv2d(6, 12, 3)
        self.fc = nn.Linear(12, 4)
        for values in (*self.norm.parameters(), self.norm.running_mean, self.norm.running_var):
            nn.init.uniform_(values, 0.05, 0.5)
        nn.init.normal_(self.fc.weight, std=8)

    def forward(self, x):
        x = self.relu(self.stem(x))
        x = self.relu(x + self.norm(self.conv(x)))
        return self.fc(self.last(x).mean((2, 3)))
