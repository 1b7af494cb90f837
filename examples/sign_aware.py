"""Quantise a tensor, and then a whole trained network, to four bits."""

import torch
from sklearn.datasets import load_digits
from torch import nn

from bitface.methods.quantised_network import quantise_network
from bitface.methods.sign_aware import quantise

result = quantise(torch.tensor([-600.0, -22, -19, -17, 10, 20, 30, 200]), outliers="clip")
print(f"{result.integers.tolist()} x {result.scale:.4f}")

torch.manual_seed(0)
digits = load_digits()
x, labels = torch.tensor(digits.data).float() / 8 - 1, torch.tensor(digits.target)
network = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 10))
optimiser = torch.optim.Adam(network.parameters(), 0.01)
for _ in range(100):
    optimiser.zero_grad()
    nn.functional.cross_entropy(network(x[:1400]), labels[:1400]).backward()
    optimiser.step()

quantised, tensors = quantise_network(network, calibration=x[:200], bits=4, per_channel=True)
print("quantised:", ", ".join(tensors))
for name, model in (("float", network), ("four bits", quantised)):
    print(f"{name}: accuracy {(model(x[1400:]).argmax(1) == labels[1400:]).float().mean():.3f}")
