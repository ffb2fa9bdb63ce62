"""How the lessons show source code and small pictures."""

import inspect
from collections.abc import Callable, Mapping

import matplotlib.pyplot as plt
import numpy as np
from IPython.display import Markdown, display


def source(*functions: Callable) -> None:
    """Shows these functions as they stand in the installed package, each file under its name."""
    for module in dict.fromkeys(function.__module__ for function in functions):
        code = "\n\n".join(inspect.getsource(function) for function in functions if function.__module__ == module)
        display(Markdown(f"From `{module.replace('.', '/')}.py`:\n\n```python\n{code}```"))


def draw(maps: Mapping[str, np.ndarray]) -> None:
    """Draws maps side by side, under their names. Positive values are red, and negative ones blue.

    A small map has its numbers written in it, and a large one gets a colour bar. A large one without negative
    values is drawn as ink on paper.
    """
    figure, axes = plt.subplots(1, len(maps), figsize=(2.6 * len(maps), 2.5), squeeze=False, layout="constrained")
    for axis, (name, values) in zip(axes[0], maps.items(), strict=True):
        values = np.asarray(values, float).reshape(np.shape(values)[-2:])
        largest = np.abs(values).max() or 1
        is_large = values.size > 64
        colours, lowest = ("Greys", 0) if is_large and values.min() >= 0 else ("RdBu_r", -largest)
        picture = axis.imshow(values, cmap=colours, vmin=lowest, vmax=largest)
        axis.set(title=name, xticks=[], yticks=[])
        if is_large:
            figure.colorbar(picture, shrink=0.7)
            continue
        for (row, column), value in np.ndenumerate(values):
            colour = "white" if abs(value) > 0.6 * largest else "black"
            axis.text(column, row, f"{value + 0:.3g}", ha="center", va="center", color=colour)
    plt.show()
