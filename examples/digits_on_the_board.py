"""Train a binary network on digits, compile it, and run it on the simulated board."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import bitface
from bitface.nn import BinaryConv, BinaryDense, Stem

torch.manual_seed(0)
digits = load_digits()
x = nn.functional.interpolate(
    torch.tensor(digits.images).float()[:, None] / 16, 12, mode="bilinear"
)
labels = torch.tensor(digits.target)

network = nn.Sequential(
    Stem(32),  # 12 x 12 -> 6 x 6
    BinaryConv(32, 32, shortcut=True),
    BinaryConv(32, 64, stride=2),  # -> 3 x 3
    BinaryDense(64, 10),
)
optimiser = torch.optim.Adam(network.parameters(), 0.01)
schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, total_iters=250)
for _ in range(250):
    some = torch.randint(1400, (64,))
    optimiser.zero_grad()
    nn.functional.cross_entropy(network(x[some]), labels[some]).backward()
    optimiser.step()
    schedule.step()

model = bitface.compile(network, calibration=x[:200])
with bitface.open("sim", model=model) as board:
    scores = board.run(x[1400:])
print(f"on the board: accuracy {(scores.argmax(1) == labels[1400:].numpy()).mean():.3f}")
