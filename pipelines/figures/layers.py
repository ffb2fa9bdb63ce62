"""Figures of what a model's layers hold and give."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import fnnet as fn
from fnnet.core.checks import require
from fnnet.core.shapes import Array, arrays
from fnnet.core.walk import Layer, run_layer
from fnnet.trees import Tree, leaves
from pipelines.data.load import size
from pipelines.data.names import listed
from pipelines.figures.canvas import Figure, Sheet, drawing, pictures, scale, short
from pipelines.figures.subject import Images, Subject, Trained, first_images, subject_of
from pipelines.terms import in_callers_terms

COLUMNS, MOST_FILTERS, MOST_INPUTS, MOST_STAGES, MOST_UNITS = 16, 96, 6, 10, 256
PRIMARIES = {
    "red positive": (1, 0.5, 0.5), "red negative": (0, 0.5, 0.5),
    "green positive": (0.5, 1, 0.5), "green negative": (0.5, 0, 0.5),
    "blue positive": (0.5, 0.5, 1), "blue negative": (0.5, 0.5, 0),
    "all three positive": "white", "all three negative": "black", "zero": "0.5",
}  # fmt: skip


def weights(params: Tree) -> dict[str, Array]:
    """The params that are matrices or kernels, by their dotted paths."""
    return {path: value for path, value in leaves(params).items() if value.ndim > 1}


def _some(shown: int, count: int, things: str) -> str:
    return f"the first {shown} {things}" if shown < count else f"{count} {things}"


@in_callers_terms
@drawing()
def filters(run: Trained, layer: str | None = None) -> Figure:
    """The weights of the first layer that has any, or of the `layer` with this dotted name, as small pictures."""
    subject = subject_of(run)
    every = weights(subject.params)
    paths = [path for path in every if layer is None or f"{path}.".startswith(f"{layer}.")]
    known = listed(dict.fromkeys(path.rpartition(".")[0] for path in every), 30)
    require(paths, f"there is no layer {layer} with weights; there are {known}" if every else "it has no weights")
    weight, is_first, name = every[paths[0]], paths[0] == next(iter(every)), paths[0].rpartition(".")[0]
    require(np.isfinite(weight).all(), f"{paths[0]} holds values that are NaN or infinite")
    title, sheet = f"{short(paths[0], 60)}, {size(weight.shape)}", Sheet()
    kind = subject.model[name].kind if name in subject.model else subject.model.kind
    kernels = weight.swapaxes(0, 1) if kind == "conv_transpose2d" else weight
    if weight.ndim == 2 and is_first and (shape := _image_shape(subject, len(weight))):
        kernels = weight.T.reshape(-1, *shape)
    if kernels.ndim != 4 or kernels.shape[2:] == (1, 1):
        whole = weight.T if weight.ndim == 2 else kernels.reshape(len(kernels), -1)
        matrix = whole[:MOST_UNITS, :MOST_UNITS]
        columns, rows = _some(MOST_UNITS, whole.shape[1], "inputs"), _some(MOST_UNITS, len(whole), "outputs")
        sheet.title(f"{title}: {columns} across, and {rows} down")
        sheet.tiles(matrix[None], 1, scale(matrix), label="weight", height=min(4, 1 + len(matrix) / 40))
    elif kernels.shape[1] == 3 and is_first:
        shown = kernels[:MOST_FILTERS]
        largest = np.abs(shown).max(axis=(1, 2, 3), keepdims=True).clip(1e-30)
        sheet.title(f"{title}: {_some(MOST_FILTERS, len(kernels), 'filters')}, each scaled to its largest weight")
        sheet.tiles(pictures(0.5 + 0.5 * shown / largest), COLUMNS)
        sheet.legend(PRIMARIES)
    elif kernels.shape[1] == 1:
        sheet.title(f"{title}: {_some(MOST_FILTERS, len(kernels), 'filters')}")
        sheet.tiles(kernels[:MOST_FILTERS, 0], COLUMNS, scale(kernels[:MOST_FILTERS]), label="weight")
    else:
        shown = kernels[:COLUMNS, :MOST_INPUTS].swapaxes(0, 1)
        columns, rows = _some(COLUMNS, len(kernels), "filters"), _some(MOST_INPUTS, kernels.shape[1], "input channels")
        sheet.title(f"{title}: {columns} across, and {rows} down")
        sheet.tiles(np.concatenate(shown), shown.shape[1], scale(shown), label="weight", fewest=COLUMNS)
    return sheet.finished()


def _image_shape(subject: Subject, inputs: int) -> tuple[int, ...] | None:
    """The image that a dense layer's inputs are the pixels of: the run's own, or else a square one that is no speck."""
    squares = [(channels, side, side) for channels in (1, 3) if (side := math.isqrt(inputs // channels)) >= 8]
    if not (run := subject.run):
        return next((shape for shape in squares if math.prod(shape) == inputs), None)
    if not run.has_one_input or len(run.input_shape) != 3:
        return None
    shape = run.settings.inputs.out_shape(run.input_shape, run.settings.reading.image_size)
    return shape if math.prod(shape) == inputs else None


@in_callers_terms
@drawing()
def feature_maps(run: Trained, data: Images = None, layers: str | Sequence[str] = ()) -> Figure:
    """One image on its way through the model. `data` is that image, or data whose first test image is taken.

    A row shows a layer with weights, after the activation and pooling that follow it; a deep model gets ten such rows.
    With `layers`, the rows are the outputs of the layers of these dotted names.
    """
    subject, sheet = subject_of(run), Sheet()
    (x, classes), names = subject.inputs(data, 1), [layers] if isinstance(layers, str) else layers
    outputs = fn.activations(subject.model, subject.params, x) if names else _stages(subject, x)
    for name in names:
        require(name in outputs, f"there is no layer {name}; there are {listed(outputs, 60)}")
    image: Any = first_images(x)
    sheet.title(f"input, {size(image.shape[1:])}")
    sheet.tiles(pictures(image), COLUMNS // 2)
    rows = [(name, array[0]) for name in names or outputs for array in arrays(outputs[name])]
    for name, out in rows:
        title = f"{short(name or subject.model.kind, 80)}, {size(out.shape)}"
        if _are_maps(out):
            sheet.title(title + f": the first {COLUMNS} channels" * (len(out) > COLUMNS))
            sheet.tiles(out[:COLUMNS], COLUMNS, scale(out[:COLUMNS]))
        elif out.size <= COLUMNS:
            is_scores = name == rows[-1][0] and not names and len(classes) == out.size
            captions = [short(unit, 110 // max(8, out.size)) for unit in (classes if is_scores else range(out.size))]
            sheet.title(title)
            sheet.tiles(out.reshape(-1, 1, 1), out.size, scale(out), captions, height=0.4, fewest=COLUMNS // 2)
        else:
            units = out.reshape(1, 1, -1)[..., :MOST_UNITS]
            sheet.title(title + f": the first {MOST_UNITS} values" * (out.size > MOST_UNITS))
            sheet.tiles(units, 1, scale(units), height=0.4)
    return sheet.finished()


def _are_maps(out: Array) -> bool:
    return out.ndim == 3 and out[0].size > 1


def _stages(subject: Subject, x: Any) -> dict[str, Any]:
    """A stage begins at a layer with weights, and goes on while each layer takes the output of the one before."""
    stages: list[tuple[str, str, Any]] = []
    has_no_weights = not weights(subject.params)  # then every layer is a stage

    def visit(layer: Layer, x: Any) -> Any:
        out = run_layer(layer, x)
        if weights(layer.params) or has_no_weights:
            stages.append((layer.name, layer.name, out))
        elif stages and x is stages[-1][2] and getattr(out, "ndim", 0) == getattr(x, "ndim", None):
            first, last, _ = stages[-1]
            stages[-1] = (first, last if np.array_equal(out, x) else layer.name, out)
        return out

    fn.walk(subject.model, subject.params, visit, x)
    maps = [stage for stage in stages[:-1] if _are_maps(arrays(stage[2])[0][0])]
    if len(maps) >= MOST_STAGES:  # in a deep model, these show more than its gates and dense layers
        stages = [*maps, stages[-1]]
    spread = np.unique(np.linspace(0, len(stages) - 1, MOST_STAGES).round().astype(int))
    return {_span(first, last): out for first, last, out in (stages[index] for index in spread)}


def _span(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last.removeprefix(first.rpartition('.')[0] + '.')}"
