"""A case in PyTorch, in the fastest of its forms: either layout, fused updates, and for inference a frozen trace."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any

import torch

import fnnet as fn
from pipelines.benchmarks.cases import BARE, DECAY, RATE, Case
from pipelines.benchmarks.timing import Work, fastest
from pipelines.benchmarks.torch_twin import Twin


def prepare(case: Case) -> Work:
    """Batches are converted and laid out beforehand."""
    torch.set_flush_denormal(True)
    model, data = case.model(), case.data()
    params, _ = model.init(fn.key(0), case.shape)

    def forms() -> Iterator[Work]:
        for layout in (torch.channels_last, torch.contiguous_format):
            twin = Twin(model, params, channels_last=layout == torch.channels_last, in_place=True)
            x = torch.tensor(fn.data.to_float(data.images)).to(memory_format=layout)
            if case.optimizer is None:
                yield from _inference(twin, x)
            else:
                yield _bare(twin, x) if case.optimizer == BARE else _training(case, twin, x, torch.tensor(data.labels))

    return fastest(forms())


def _bare(twin: Twin, x: Any) -> Work:
    dout = twin(x.requires_grad_()).detach()
    return lambda: torch.autograd.grad(twin(x), (x, *twin.parameters()), dout)


def _training(case: Case, twin: Twin, x: Any, labels: Any) -> Work:
    make = {"momentum": partial(torch.optim.SGD, momentum=0.9), "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
    learned = [tensor for tensor in twin.parameters() if tensor.requires_grad]
    optimizer = make[str(case.optimizer)](learned, RATE, weight_decay=DECAY, fused=True)
    batches = cycle(zip(x.split(case.images), labels.split(case.images), strict=True))

    def step() -> None:
        images, targets = next(batches)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(twin(images), targets).backward()
        optimizer.step()

    return step


def _inference(twin: Twin, x: Any) -> Iterator[Work]:
    def run(module: Any, batches: list[Any]) -> None:
        with torch.inference_mode():
            for batch in batches:
                module(batch)

    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.optimize_for_inference(torch.jit.trace(twin.eval(), x[:1]))
    return (
        partial(run, module, x.split(size))
        for module in (twin, traced)
        for size in {min(len(x), n) for n in (100, 250)}
    )
