"""All of a run's settings. Each is a keyword of `pipelines.train` and a flag of `fnnet train`."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from fnnet.core.checks import require
from pipelines.data.reading import Reading
from pipelines.settings.group import COUNT, POSITIVE, Group, setting
from pipelines.settings.inputs import Inputs
from pipelines.settings.network import Network
from pipelines.settings.objective import Objective
from pipelines.settings.rates import Rates
from pipelines.settings.update import Update
from pipelines.terms import in_callers_terms


@dataclass(frozen=True)
class Course(Group):
    """The length of the run, its seeds, and the images that it trains on."""

    recipe: str = setting(
        "classic", "the defaults for all other settings", choices=("classic", "fast", "best", "finetune")
    )
    seed: int = setting(0, "seeds the weights, the batch order, dropout and augmentation", COUNT)
    epochs: int = setting(10, "passes over the training data; a small data set gets more", POSITIVE)
    batch_size: int = setting(128, "images in a step", POSITIVE)
    shards: int | None = setting(None, "parts of a batch, one a thread; this changes the bits", POSITIVE)
    early_stopping: int | None = setting(
        None, "stop after N epochs without a lower validation error, and keep the best weights", POSITIVE
    )
    split_seed: int = setting(0, "seeds the choice of validation and test images", COUNT)
    all_data: bool = setting(False, "train on the validation images too")


@dataclass(frozen=True, init=False)
class Settings:
    """The groups of settings. The defaults are the `classic` recipe.

    A setting's name is unique, so it needs no group before it: `Settings(epochs=3).epochs` is `.course.epochs`.
    """

    course: Course
    reading: Reading
    inputs: Inputs
    network: Network
    objective: Objective
    update: Update
    rates: Rates

    @in_callers_terms
    def __init__(self, **values: Any) -> None:
        unknown = values.keys() - GROUP_OF.keys() - GROUPS.keys()
        require(not unknown, f"there is no setting named {', '.join(sorted(unknown))}")
        for group, kind in GROUPS.items():
            own = {name: value for name, value in values.items() if GROUP_OF.get(name) == group}
            vars(self)[group] = replace(values[group], **own) if group in values else kind(**own)
        require(
            not (self.course.all_data and (self.course.early_stopping or self.rates.plateau)),
            "--early-stopping and --schedule plateau need validation images; pass --no-all-data, or drop them",
        )

    if not TYPE_CHECKING:  # so that a type checker still finds a mistyped name

        def __getattr__(self, name: str) -> Any:
            if name not in GROUP_OF:
                raise AttributeError(f"there is no setting named {name}")
            return getattr(getattr(self, GROUP_OF[name]), name)

    def by_name(self) -> dict[str, Any]:
        """Every setting. `Settings(**settings.by_name())` is the same again."""
        return {name: getattr(self, name) for name in GROUP_OF}

    def unused(self) -> dict[str, str]:
        """The settings that the others leave without effect, each with the choice that does so."""
        groups = (group for group in vars(self).values() if isinstance(group, Group))
        return {name: cause for group in groups for name, cause in group.unused().items()}

    def changed(self, **values: Any) -> "Settings":
        """The same settings but for these."""
        return Settings(**vars(self) | values)


GROUPS: dict[str, Any] = {group.name: group.type for group in fields(Settings)}
GROUP_OF = {own.name: group for group, kind in GROUPS.items() for own in fields(kind)}
