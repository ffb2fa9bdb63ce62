"""Figures of a model or a run. Each function returns a Matplotlib figure, and needs no display.

`run` is a `Run`, the folder of one, or any model with its params as the pair `(model, params)`.
"""

from pipelines.figures.answers import confusion, mistakes, saliency
from pipelines.figures.history import curves, grad_norms
from pipelines.figures.layers import feature_maps, filters

__all__ = ["confusion", "curves", "feature_maps", "filters", "grad_norms", "mistakes", "saliency"]
