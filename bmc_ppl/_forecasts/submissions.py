"""Members' forecasts as arrays, at the levels that each was given."""

import warnings
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .layout import Layout, check_kinds, described, first_rows, row_codes
from .quantiles import interpolate

# The levels of the forecast hubs, for members that give only draws or points.
HUB_LEVELS = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99]
MOST_VALUES = 200_000_000


@dataclass(frozen=True)
class Block:
    """Forecasts with the same levels. Draws are sorted, at their plotting positions, and a point has one."""

    levels: NDArray
    task: NDArray
    member: NDArray
    values: NDArray
    drawn: bool = False

    def __getitem__(self, kept: NDArray) -> Self:
        return replace(self, task=self.task[kept], member=self.member[kept], values=self.values[kept])


@dataclass(frozen=True)
class Submissions:
    """At most one forecast for each task and member. ``tasks`` are as the user wrote them."""

    tasks: pd.DataFrame
    members: pd.Index
    blocks: list[Block]

    def quantiles(self, levels: NDArray) -> NDArray:
        """(tasks, members, levels), and NaN where a member gave a point or nothing."""
        quantiles = np.full(self.checked_shape(len(levels)), np.nan)
        for block in self.blocks:
            if len(block.levels) > 1:
                quantiles[block.task, block.member] = interpolate(block.values, block.levels, levels)
        return quantiles

    def lowest(self, *, points: bool = False) -> NDArray:
        """(tasks, members): each forecast's lowest value, or only those that are points."""
        lowest = np.full(self.checked_shape(1)[:2], np.nan)
        for block in self.blocks:
            if not points or len(block.levels) == 1:
                lowest[block.task, block.member] = block.values[:, 0]
        return lowest

    def checked_shape(self, levels: int) -> tuple[int, int, int]:
        tasks, members = len(self.tasks), len(self.members)
        if tasks * members * levels > MOST_VALUES:
            raise ValueError(
                f"{tasks:,} tasks by {members:,} members by {levels} levels is over the limit of "
                f"{MOST_VALUES:,} values. These columns name the task: {list(self.tasks)}."
            )
        return tasks, members, levels

    def check_shared(self, layout: Layout) -> None:
        """Refuse a column, such as a team's name, that gives each member tasks of its own."""
        present = ~np.isnan(self.lowest())
        if len(self.members) > 1 and present.sum(axis=1).max() == 1:
            member = pd.Series(present.argmax(axis=1))
            if own := [
                c for c in layout.series if member.groupby(self.tasks[c], dropna=False).nunique().max() == 1
            ]:
                raise ValueError(
                    f"No two members forecast the same task, because they differ in {own}. Every "
                    "column but the member, the output type, its id and the value names the task: drop "
                    "any that does not."
                )

    def check_origins(self, layout: Layout) -> None:
        """Warn if members date one round differently, which makes tasks that are never pooled together."""
        if not layout.origin or layout.origin == layout.time or len(self.members) < 2:
            return
        keys, present = layout.keys(self.tasks), ~np.isnan(self.lowest())
        targets = pd.DataFrame(present).groupby(codes := row_codes(keys.drop(columns=layout.origin)))
        # A member that forecasts one target at several origins shows that they are separate rounds.
        split = (targets.size() > 1) & (targets.sum().max(axis=1) == 1) & (targets.any().sum(axis=1) > 1)
        if split.mean() > 0.5:
            warnings.warn(
                f"Members forecast the same targets with different values of {layout.origin!r}, so they are "
                f"not pooled. Give each round one date:{described(self.tasks[codes == split.idxmax()])}",
                skip_file_prefixes=(str(Path(__file__).parent),),
            )

    def usual_levels(self) -> NDArray:
        """The levels of most forecasts. If several sets are equally common, all of their levels."""
        counts: Counter[tuple[float, ...]] = Counter()
        for block in self.blocks:
            if len(block.levels) > 1 and not block.drawn:
                counts[tuple(block.levels)] += len(block.task)
        common = [levels for levels, count in counts.items() if count == max(counts.values())]
        return np.unique(np.concatenate(common)) if common else HUB_LEVELS

    def take(self, kept: NDArray) -> Self:
        """Only the tasks at these positions, in this order."""
        place = np.full(len(self.tasks), -1)
        place[kept] = np.arange(len(kept))
        blocks = [block[place[block.task] >= 0] for block in self.blocks]
        blocks = [replace(block, task=place[block.task]) for block in blocks if len(block.task)]
        return replace(self, tasks=self.tasks.iloc[kept].reset_index(drop=True), blocks=blocks)

    def among(self, members: pd.Index) -> Self:
        """With these members, who include its own."""
        place = members.get_indexer(self.members)
        blocks = [replace(block, member=place[block.member]) for block in self.blocks]
        return replace(self, members=members, blocks=blocks)

    def in_order(self, layout: Layout) -> Self:
        """Sorted, so that the order in which rows came changes nothing."""
        keys = layout.keys(self.tasks)
        first = [column for column in (layout.origin, layout.time) if column]
        order = keys.sort_values(list(dict.fromkeys([*first, *sorted(keys, key=str)]))).index
        return self.take(order.to_numpy()).among(pd.Index(sorted(self.members, key=str), name="member"))

    def updated(self, new: Self, layout: Layout) -> Self:
        """With ``new`` added. A member's new forecast of a task replaces its old one."""
        keys = [layout.keys(side.tasks) for side in (self, new)]
        check_kinds(keys[0], keys[1], "forecasts")
        members = self.members.union(new.members, sort=False)
        old, new = self.among(members), new.among(members)
        codes = row_codes(pd.concat(keys, ignore_index=True))
        added = [replace(block, task=codes[len(old.tasks) + block.task]) for block in new.blocks]
        replaced = np.zeros((codes.max() + 1, len(members)), dtype=bool)
        for block in added:
            replaced[block.task, block.member] = True
        kept = [block[~replaced[block.task, block.member]] for block in old.blocks]
        alike = [column for column in keys[0] if old.tasks[column].dtype == new.tasks[column].dtype]
        sides = [key.assign(**side.tasks[alike]) for key, side in zip(keys, (old, new), strict=True)]
        tasks = pd.concat(sides, ignore_index=True).iloc[first_rows(codes)].reset_index(drop=True)
        return type(self)(tasks, members, kept + added).in_order(layout)
