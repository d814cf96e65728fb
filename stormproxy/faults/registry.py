"""The faults by name: ours, and those that other packages add through an entry point."""

import inspect
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points

from stormproxy.core.errors import UserError
from stormproxy.faults.base import Fault

GROUP = "stormproxy.faults"


class Registry(Mapping[str, type[Fault]]):
    """A plug-in is imported only when its fault is asked for, so a broken one does not affect other faults."""

    def __init__(self, *built_in: type[Fault]) -> None:
        self.built_in = {fault.name: fault for fault in built_in}

    @cached_property
    def _added(self) -> dict[str, EntryPoint]:
        named = {entry.name.lower().replace("-", "_"): entry for entry in entry_points(group=GROUP)}
        return {name: entry for name, entry in sorted(named.items()) if name not in self.built_in}

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in self._added

    def __getitem__(self, name: str) -> type[Fault]:
        return self.built_in.get(name) or _load(name, self._added[name])

    def __iter__(self) -> Iterator[str]:
        return iter([*self.built_in, *self._added])

    def __len__(self) -> int:
        return len(self.built_in) + len(self._added)

    def usable(self) -> tuple[list[type[Fault]], list[str]]:
        """The faults that load, and why the others do not."""
        faults, problems = [], []
        for name in self:
            try:
                faults.append(self[name])
            except UserError as error:
                problems.append(str(error))
        return faults, problems


def _load(name: str, entry: EntryPoint) -> type[Fault]:
    package = entry.dist.name if entry.dist else entry.module
    try:
        fault = entry.load()
        if not (isinstance(fault, type) and issubclass(fault, Fault)) or inspect.isabstract(fault):
            raise TypeError(f"{entry.value} is not a subclass of stormproxy.extend.Fault with an `apply`")
    except Exception as error:
        raise UserError(
            f"the fault '{name}' cannot be loaded: {error}. Mend or uninstall {package}."
        ) from None
    fault.name = name
    return fault
