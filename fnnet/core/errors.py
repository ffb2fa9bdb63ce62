"""The errors that fnnet raises. Each is one line that names what is at fault."""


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

    def of(self, kind: str) -> "LayerError":
        """The same error, blamed on an op of this kind unless it names one already."""
        return LayerError(self.problem, self.kind or kind, self.layer)

    def inside(self, name: str) -> "LayerError":
        """The same error, as seen from the op whose child `name` raised it."""
        return LayerError(self.problem, self.kind, f"{name}.{self.layer}" if self.layer else name)


class DivergedError(ArithmeticError):
    """The loss has become NaN or infinite."""
