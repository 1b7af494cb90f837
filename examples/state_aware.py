"""Make the activations of your own network binary and state-aware, and train it."""

import torch
from sklearn.datasets import load_digits
from torch import nn

from bitface.methods import state_aware

torch.manual_seed(0)
digits = load_digits()
x, labels = torch.tensor(digits.data).float() / 16, torch.tensor(digits.target)

network = nn.Sequential(nn.Linear(64, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, 10))
state_aware.convert(network, example=x[:2])
optimiser = torch.optim.Adam(state_aware.parameter_groups(network, lr=0.01))
for _ in range(300):
    some = torch.randint(1400, (64,))
    optimiser.zero_grad()
    nn.functional.cross_entropy(network(x[some]), labels[some]).backward()
    optimiser.step()

tau = network[2].negative.detach()
print(f"tau[-1] began at 0.4, and now runs from {tau.min():.3f} to {tau.max():.3f}")
print(f"accuracy {(network.eval()(x[1400:]).argmax(1) == labels[1400:]).float().mean():.3f}")
