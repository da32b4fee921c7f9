"""Progress bars. They show on a terminal only, and only for work that takes a while."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], label: str | None) -> Iterable[Item]:
    return tqdm(items, desc=label, disable=None if label else True, leave=False, delay=0.5)
