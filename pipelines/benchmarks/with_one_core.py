"""A case in fnnet with one worker, to show what the other cores give."""

from functools import partial

from pipelines.benchmarks import with_fnnet

prepare = partial(with_fnnet.prepare, workers=1)
