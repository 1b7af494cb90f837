"""Learn digits with one-bit signals, sign-only errors and eight-bit weights."""

import torch
from sklearn.datasets import load_digits
from torch import nn

from bitface.methods import stochastic

torch.manual_seed(0)
digits = load_digits()
x, labels = torch.tensor(digits.data).float() / 16, torch.tensor(digits.target)

network = nn.Sequential(
    stochastic.Draw(), nn.Linear(64, 200), stochastic.StochasticActivation(), nn.Linear(200, 10)
)
optimiser = stochastic.optimiser(stochastic.initialise(network), eta=0.1, batch=100, bits=8)
for _ in range(1500):
    some = torch.randint(1400, (100,))
    optimiser.zero_grad()
    stochastic.backward(network(x[some]), labels[some])
    optimiser.step()

for mode, passes in (("threshold", 1), ("sample", 1), ("sample", 16), ("probability", 1)):
    right = stochastic.predict(network, x[1400:], mode, passes) == labels[1400:]
    print(f"{mode} x{passes}: accuracy {right.float().mean():.3f}")
