"""Splits long lists into pages, which count from 1."""

import math
from dataclasses import dataclass
from typing import Generic, TypeVar

PAGE_SIZE = 25

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    """One page of a list."""

    items: list[Item]
    total: int
    """The number of items on all pages together."""
    page: int
    pages: int


def page_of(items: list[Item], total: int, page: int) -> Page[Item]:
    """Returns the page that holds these items, of a list that has `total` in all."""
    return Page(items, total, page, pages=max(1, math.ceil(total / PAGE_SIZE)))


def on_page(items: list[Item], page: int) -> list[Item]:
    """Returns the part of a whole list that is on this page."""
    return items[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
