"""The errors that fnnet raises. Each is one line that names what is at fault."""

from typing import Self


class InputError(ValueError):
    """An argument, array or file that cannot be used."""


class LayerError(InputError):
    """An op was given a shape or dtype that it cannot take. `layer` is its dotted name in the model."""

    def __init__(self, problem: str, kind: str = "", layer: str = "") -> None:
        super().__init__(problem, kind, layer)
        self.problem, self.kind, self.layer = problem, kind, layer

    def __str__(self) -> str:
        where = f"layer {self.layer} ({self.kind})" if self.layer else self.kind
        return f"{where}: {self.problem}" if where else self.problem

    def of(self, kind: str, name: str = "") -> Self:
        """The same error, blamed on this kind of op unless it has one, and placed inside the layer `name`."""
        return type(self)(self.problem, self.kind or kind, f"{name}.{self.layer}".strip("."))


class ContractError(LayerError):
    """One of an op's own functions returned something other than it should."""


class DivergedError(ArithmeticError):
    """The loss has become NaN or infinite."""
