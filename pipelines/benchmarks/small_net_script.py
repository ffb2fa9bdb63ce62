"""The PyTorch script that the `fast` recipe races: a small net, once over all 60,000 images. It imports no fnnet.

The design follows tuomaso/train_mnist_fast.
"""

import gzip
from pathlib import Path

import numpy as np
import torch
from torch import nn


def _read(part: str) -> tuple[torch.Tensor, torch.Tensor]:
    folder = Path(__file__).parents[1] / "data" / "mnist"
    images, labels = (
        torch.tensor(
            np.frombuffer(gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)
        )
        for name, header in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(-1, 1, 28, 28).float().sub_(33.3).div_(78.6), labels.long()


def main() -> None:
    """Trains, and prints the test accuracy."""
    (images, labels), (test_images, test_labels) = _read("train"), _read("t10k")
    net = nn.Sequential(
        nn.Conv2d(1, 24, 5), nn.MaxPool2d(2), nn.ReLU(inplace=True),
        nn.Conv2d(24, 32, 3), nn.MaxPool2d(2), nn.ReLU(inplace=True),
        nn.Flatten(), nn.Linear(800, 256), nn.ReLU(inplace=True), nn.Linear(256, 10),
    ).to(memory_format=torch.channels_last)  # fmt: skip
    batches = torch.randperm(len(labels)).split(256)
    optimizer = torch.optim.Adam(net.parameters(), betas=(0.7, 0.9), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, len(batches), cycle_momentum=False)
    for rows in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(images[rows]), labels[rows]).backward()
        optimizer.step()
        schedule.step()
    with torch.inference_mode():
        said = torch.cat([net(part).argmax(1) for part in test_images.split(250)])
    print(f"test accuracy {(said == test_labels).float().mean():.2%}")


if __name__ == "__main__":
    main()
