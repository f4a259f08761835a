"""Three of `migrated`'s loops in eager PyTorch, at the same sizes, as a yardstick for speed.

Usage: python -m benchmarks.pytorch_loops --net=NAME --seconds=3
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

Network = tuple[nn.Module, Callable[[], torch.Tensor]]
"""The weights, and a function that gives the loss."""


def q_network() -> Network:
    layers = [nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4)]
    network = nn.Sequential(*layers)
    state, action, target = torch.randn(32, 8), torch.randint(4, (32, 1)), torch.randn(32, 1)
    return network, lambda: functional.huber_loss(network(state).gather(1, action), target)


def lstm() -> Network:
    embed, cells = nn.Embedding(65, 128), nn.LSTM(128, 128, 2, batch_first=True)
    head, text, following = nn.Linear(128, 65), *torch.randint(65, (2, 50, 50))

    def loss() -> torch.Tensor:
        logits = head(cells(embed(text))[0])
        return functional.cross_entropy(logits.flatten(0, 1), following.flatten())

    return nn.ModuleList([embed, cells, head]), loss


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(128, 128) for _ in range(3))
        self.first_norm, self.second_norm = nn.LayerNorm(128), nn.LayerNorm(128)
        self.wide = nn.Sequential(nn.Linear(128, 512), nn.GELU("tanh"), nn.Linear(512, 128))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = (own(x).view(-1, 64, 4, 32).transpose(1, 2) for own in self.projections)
        mixed = (q @ k.transpose(2, 3) / 32**0.5).softmax(-1) @ v
        x = self.first_norm(x + mixed.transpose(1, 2).reshape(-1, 64, 128))
        return self.second_norm(x + self.wide(x))


def transformer() -> Network:
    blocks = [_Block() for _ in range(3)]
    network = nn.Sequential(nn.Embedding(2000, 128), *blocks, nn.Linear(128, 2000))
    text, following = torch.randint(2000, (2, 16, 64))
    return network, lambda: functional.cross_entropy(
        network(text).flatten(0, 1), following.flatten()
    )


def main() -> None:
    nets = {net.__name__: net for net in (q_network, lstm, transformer)}
    parser = argparse.ArgumentParser()
    parser.add_argument("--net", choices=nets, required=True)
    parser.add_argument("--seconds", type=float, default=3)
    given = parser.parse_args()
    network, compute_loss = nets[given.net]()
    optimizer, times = torch.optim.Adam(network.parameters()), list[float]()
    while len(times) < 10 or sum(times[3:]) < given.seconds:
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward()
        optimizer.step()
        loss.item()
        times.append(time.perf_counter() - start)
    print(statistics.median(times[3:]))


if __name__ == "__main__":
    main()
