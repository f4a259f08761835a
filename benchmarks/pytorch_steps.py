"""The training steps of `ocr` and `arcface` in eager PyTorch, as a yardstick for speed alone.

They have the same layers, sizes, losses and optimizers, on random input, but not the same numbers.

Usage: python -m benchmarks.pytorch_steps PROGRAM
"""

import json
import math
import sys
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

from benchmarks.turns import Stopwatch
from benchmarks.workloads import WORKLOADS

Step = Callable[[], None]


def ocr_step() -> Step:
    batch, act = WORKLOADS["ocr"].flags["batch_size"], nn.LeakyReLU(0.1)
    layers = [nn.Conv2d(3, 32, 3, padding=1), act, nn.Conv2d(32, 32, 3, padding=1), act]
    layers.append(nn.MaxPool2d(2))
    for width in (64, 128, 256):
        second = nn.Conv2d(width, width, 3, padding=1)
        layers += [nn.Conv2d(width // 2, width, 3, padding=1), act, nn.BatchNorm2d(width), second]
        layers += [second, act] if width == 256 else [act, second, act]
        narrow_pool = [nn.ZeroPad2d((0, 1, 0, 0)), nn.MaxPool2d(2, (2, 1))]
        layers += [nn.MaxPool2d(2)] if width == 64 else narrow_pool
    layers += [nn.Conv2d(256, 512, (2, 3), (2, 1), (0, 1)), act]
    layers += [nn.Conv2d(512, 512, (1, 5), padding=(0, 2)), act]
    network = nn.Sequential(*layers, nn.Conv2d(512, 63, (1, 7), padding=(0, 3)))
    network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(network.parameters(), 5e-4, weight_decay=1e-5)
    images = torch.rand(batch, 3, 32, 100).to(memory_format=torch.channels_last) - 0.5
    labels = torch.randint(62, (batch, 4))

    def step() -> None:
        logits = network(images).squeeze(2).permute(2, 0, 1).log_softmax(2)
        _descend(optimizer, functional.ctc_loss(logits, labels, [25] * batch, [4] * batch, 62))

    return step


def _conv_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            _conv_norm(inputs, width, 1, stride),
            nn.ReLU(inplace=True),
            _conv_norm(width, width, 3),
            nn.ReLU(inplace=True),
            _conv_norm(width, 4 * width, 1),
        )
        self.shortcut = _conv_norm(inputs, 4 * width, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.branch(x) + self.shortcut(x)).relu_()


def arcface_step() -> Step:
    batch, classes = (WORKLOADS["arcface"].flags[name] for name in ("batch_size", "num_classes"))
    layers, channels = [_conv_norm(3, 64, 7), nn.ReLU(inplace=True)], 64
    for units, width in ((3, 64), (4, 128), (6, 256), (3, 512)):
        for unit in range(units):
            layers.append(_Bottleneck(channels, width, 1 if unit else 2))
            channels = 4 * width
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(49 * 2048, 512), nn.BatchNorm1d(512))
    network.to(memory_format=torch.channels_last)
    head = nn.Parameter(torch.randn(512, classes) / 200)
    optimizer = torch.optim.SGD([*network.parameters(), head], 1e-3, momentum=0.9)
    images = torch.rand(batch, 3, 112, 112).to(memory_format=torch.channels_last) * 2 - 1
    labels = torch.randint(classes, (batch, 1))

    def step() -> None:
        cosines = functional.normalize(network(images)) @ functional.normalize(head, dim=0)
        true = cosines.gather(1, labels)
        penalised = true * math.cos(0.5) - (1 - true**2).sqrt() * math.sin(0.5)
        logits = 64 * cosines.scatter(1, labels, penalised)
        _descend(optimizer, functional.cross_entropy(logits, labels[:, 0]))

    return step


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def main(name: str) -> None:
    step = {"ocr": ocr_step, "arcface": arcface_step}[name]()
    watch = Stopwatch(WORKLOADS[name].timed_steps)
    while not watch.is_done:
        step()
        watch.end_step()
    print(json.dumps(watch.figures()))


if __name__ == "__main__":
    main(sys.argv[1])
