"""Which layers give their neurons."""

from collections.abc import Callable
from dataclasses import dataclass

from ...data.errors import InputError


@dataclass(frozen=True)
class Layout:
    tags: list[int]
    gates: int
    links: int

    @classmethod
    def of(cls, depth: int, tags: list[int] | None = None) -> "Layout":
        """Tags start at a third of the depth, where a name has been put together."""
        usual = {depth * ninths // 9 for ninths in (3, 4, 5)}
        tags = tags or sorted({max(0, min(layer, depth - 3)) for layer in usual})
        gates = max(min(depth * 2 // 3, depth - 2), tags[-1] + 1)
        links = max(depth * 3 // 4, gates + 1)
        if links >= depth:
            raise InputError(
                f"layers: Relink needs two more layers above layer {tags[-1]}, and the model has "
                f"{depth} in all; list only the tags' layers, or leave the setting out"
            )
        return cls(tags, gates, links)

    @property
    def layers(self) -> list[int]:
        return [*self.tags, self.gates, self.links]

    def eased(self, depth: int, crowding: Callable[[int], float]) -> "Layout":
        """The same, with the layers that give most neurons swapped for less crowded ones nearby."""
        first = min(range(self.tags[0], self.tags[0] // 2, -1) or [0], key=crowding)
        gates = min(range(self.gates, self.tags[-1], -1), key=crowding)
        return Layout([first, *self.tags[1:]], gates, min(range(self.links, depth), key=crowding))
