"""A case in PyTorch, in the fastest of its forms: either layout, fused updates, and for inference a frozen trace."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

import fnnet as fn
from fnnet.trees import from_leaves
from pipelines.benchmarks.cases import BARE, DECAY, RATE, Case
from pipelines.benchmarks.timing import Work, fastest
from pipelines.benchmarks.torch_twin import Twin


def prepare(case: Case, compiles: bool = False) -> Work:
    """Batches are converted and laid out beforehand."""
    torch.set_flush_denormal(True)
    model, data = case.model(), case.data()
    params, _ = model.init(fn.key(0), case.shape)

    def forms() -> Iterator[Work]:
        for layout in (torch.channels_last, torch.contiguous_format):
            twin = Twin(model, params, channels_last=layout == torch.channels_last, in_place=True)
            x, labels = torch.tensor(fn.data.to_float(data.images)).to(memory_format=layout), torch.tensor(data.labels)
            if case.optimizer is None:
                yield from _inference(twin, x)
            elif case.optimizer == BARE:
                yield _bare(twin, x)
            else:
                yield _training(case, twin, twin, x, labels)
                if compiles and layout == torch.channels_last:  # the compiler chooses its own layouts
                    yield _training(case, twin, _compiled(twin, x[: case.images]), x, labels)

    return fastest(forms())


def _compiled(twin: Twin, x: Any) -> Callable[[Any], Any]:
    """The twin is traced first, so that the compiler sees one graph and none of fnnet's Python."""
    graph = make_fx(lambda tensors, x: twin.with_params(from_leaves(tensors), x))(twin.tensors, x)
    return partial(torch.compile(graph, dynamic=False), twin.tensors)


def _bare(twin: Twin, x: Any) -> Work:
    dout = twin(x.requires_grad_()).detach()
    return lambda: torch.autograd.grad(twin(x), (x, *twin.parameters()), dout)


def _training(case: Case, twin: Twin, forward: Callable[[Any], Any], x: Any, labels: Any) -> Work:
    make = {"momentum": partial(torch.optim.SGD, momentum=0.9), "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
    learned = [tensor for tensor in twin.parameters() if tensor.requires_grad]
    optimizer = make[str(case.optimizer)](learned, RATE, weight_decay=DECAY, fused=True)
    batches = cycle(zip(x.split(case.images), labels.split(case.images), strict=True))

    def step() -> None:
        images, targets = next(batches)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(forward(images), targets).backward()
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
