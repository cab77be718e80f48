"""What the page and a notebook say about each segment. It comes from the model alone, and needs no rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from matplotlib.figure import Figure

from covey.plot.levels import draw_levels, lay_out
from covey.plot.profiles import telling_columns
from covey.report.exhibits import Table
from covey.segments.description import TOO_FEW
from covey.segments.explanation import Segment
from covey.segments.levels import Group, Level
from covey.segments.outcomes import Outcome
from covey.segments.profiles import MOSTLY_MISSING, Profile, level_shown, show_level, show_share
from covey.segments.rules import Rule
from covey.segments.segmenter import Segmenter
from covey.segments.titles import column_titles, header_shortener, readable_columns
from covey.tables.columns.preparation import Preparation
from covey.tables.columns.roles import Column
from covey.tables.logs.recipe import USUAL_FIGURES, Recipe
from covey.tables.names import listed

FEW_SEGMENTS = 12
N_TYPICAL_COLUMNS = 6
N_OUTCOMES_IN_CARD = 4
MAX_SOURCES = 6
MIN_SOURCE_SHARE = 0.1
ROUGH_GUIDE = 0.6


class Bar(NamedTuple):
    segment: Segment
    outcome: Outcome
    mean: str
    """Where it lies, in CSS. Empty if there is nothing to draw."""
    interval: str


class Chart(NamedTuple):
    bars: list[Bar]
    overall: str


class GroupLine(NamedTuple):
    label: str
    colour: str
    name: str
    sources: str
    rule: Rule | None
    same_as: int | None


@dataclass(frozen=True)
class Cards:
    segments: tuple[Segment, ...]
    preparation: Preparation
    levels: tuple[Level, ...] = ()
    recipe: Recipe | None = None

    @classmethod
    def of(cls, model: Segmenter) -> Self:
        return cls(model.segments_, model.space_.preparation, model.levels_, model.recipe_)

    @property
    def noun(self) -> str:
        """What the segments are made of."""
        return "row" if self.recipe is None else self.recipe.noun

    @property
    def figures(self) -> dict[str, str]:
        """What the columns of a log's roll-up mean, where their names do not say it."""
        figures = self.recipe.figures if self.recipe else ()
        made = (each for each in figures if each.kind in USUAL_FIGURES and each.name in self.titles)
        return {self.titles[each.name]: each.meaning for each in made}

    @property
    def are_few(self) -> bool:
        return len(self.segments) <= FEW_SEGMENTS

    @property
    def names_rows(self) -> bool:
        return any(row.name for segment in self.segments for row in segment.typical_rows)

    @cached_property
    def telling(self) -> list[int]:
        return telling_columns(self.segments, self.preparation)

    @cached_property
    def titles(self) -> dict[str, str]:
        """Each column as the names of segments have it."""
        names = self.preparation.names
        return dict(zip(names, column_titles(names), strict=True))

    @cached_property
    def unused(self) -> set[str]:
        return {
            name for name, weight in zip(self.preparation.names, self.preparation.weights, strict=True) if not weight
        }

    @property
    def columns(self) -> list[Column]:
        return readable_columns(self.preparation)

    def heading(self, column: str) -> str:
        return header_shortener(self.preparation.names)(column)

    @staticmethod
    def is_rough(rule: Rule) -> bool:
        return min(rule.recall, rule.precision) < ROUGH_GUIDE

    @staticmethod
    def is_too_small(segment: Segment) -> bool:
        return segment.name.lower().startswith(TOO_FEW)

    @staticmethod
    def traits(segment: Segment) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
        """Those of columns, and the top terms, each with its evidence."""
        of_columns = {profile.trait for profile in segment.profiles}
        pairs = list(zip(segment.traits, segment.evidence or [""] * len(segment.traits), strict=True))
        return [each for each in pairs if each[0] in of_columns], [each for each in pairs if each[0] not in of_columns]

    @staticmethod
    def overall(profile: Profile) -> str:
        if profile.kind != "category":
            return profile.shown_overall
        return show_level(profile.levels, profile.overall_shares, level_shown(profile.levels, profile.overall_shares))

    def middle_half(self, profile: Profile, overall: bool = False) -> str:
        quartiles = profile.overall_quartiles if overall else profile.quartiles
        if profile.kind in ("category", "date", "ordinal") or (profile.shown == MOSTLY_MISSING and not overall):
            return ""
        encoder = self.preparation.numbers[self.preparation.names.index(profile.column)]
        low, high = encoder.show(quartiles[0]), encoder.show(quartiles[2])
        return f"{low} to {high}" if low != high else ""

    def typical_values(self, segment: Segment) -> Table:
        """Its outcomes, and its median or commonest value in the columns that tell most about it."""
        by_trait = {profile.trait: profile for profile in segment.profiles}
        profiles = [by_trait[trait] for trait in segment.traits if trait in by_trait]
        profiles += [segment.profiles[place] for place in self.telling[:N_TYPICAL_COLUMNS]]
        shown = list({each.column: each for each in profiles if each.shown != "missing"}.values())[:N_TYPICAL_COLUMNS]
        lines = [
            [
                f"{each.title} ({'rate' if each.kind == 'rate' else 'mean'})",
                each.show(each.mean),
                each.show(each.overall),
            ]
            for each in segment.outcomes[:N_OUTCOMES_IN_CARD]
        ]
        lines += [[self.titles[each.column], each.shown, each.shown_overall] for each in shown]
        return Table(["", "here", f"all {self.noun}s"], lines)

    @cached_property
    def outcomes(self) -> list[Chart]:
        by_outcome = zip(*(segment.outcomes for segment in self.segments), strict=True)
        return [_chart(self.segments, outcomes) for outcomes in by_outcome]

    def nesting(self) -> Figure:
        return draw_levels(self.segments, self.levels)

    def groups(self, level: Level) -> list[GroupLine]:
        """In the order of the picture. One that is a segment over again goes by that segment's present name."""
        names = {segment.number: segment.name for segment in self.segments}
        lines = []
        for block in lay_out(self.segments, self.levels)[level.kind]:
            group = level.groups[block.place]
            name = group.name if group.same_as is None else names[group.same_as]
            has_rule = group.rule.conditions and group.same_as is None and not self.is_rough(group.rule)
            rule = group.rule if has_rule else None
            lines.append(GroupLine(block.label, block.colour, name, self._sources(level, group), rule, group.same_as))
        return lines

    def _sources(self, level: Level, group: Group) -> str:
        counts = np.array(group.counts[:-1])
        if group.same_as is not None:
            is_exact = sum(group.counts) == counts.max() == level.sizes[counts.argmax()]
            return f"{'The' if is_exact else 'Nearly the'} same {self.noun}s as segment {group.same_as}."
        taken = counts / np.maximum(level.sizes[:-1], 1)
        is_large = (counts >= MIN_SOURCE_SHARE * sum(group.counts)) | (taken >= MIN_SOURCE_SHARE)
        whole = [str(self.segments[place].number) for place in np.flatnonzero(taken == 1)]
        places = [place for place in np.argsort(-counts, kind="stable") if is_large[place] and taken[place] < 1]
        parts = [f"all of segment{'s' * (len(whole) > 1)} {listed(whole, 'and')}"] if whole else []
        parts += [f"{show_share(taken[at])} of segment {self.segments[at].number}" for at in places[:MAX_SOURCES]]
        parts += [f"parts of {len(places) - MAX_SOURCES} more"] * (len(places) > MAX_SOURCES)
        parts += [f"{self.noun}s of no segment"] * (group.counts[-1] >= MIN_SOURCE_SHARE * sum(group.counts))
        size = f"{show_share(sum(group.counts) / sum(level.sizes))} of the {self.noun}s"
        return f"{size}, holding {'; '.join(parts)}." if parts else f"{size}, from many segments."


def _chart(segments: tuple[Segment, ...], outcomes: tuple[Outcome, ...]) -> Chart:
    """A bar for each segment, the highest first, on a scale that includes zero."""
    ends = np.array([0, *(end for each in outcomes for end in (each.low, each.mean, each.high, each.overall))])
    least, greatest = ends[np.isfinite(ends)].min(), ends[np.isfinite(ends)].max()

    def stretch(*values: float) -> str:
        left, right = 100 * (np.clip([min(values), max(values)], least, greatest) - least) / (greatest - least or 1)
        return f"left:{left:.1f}%;width:{right - left:.1f}%" if np.isfinite([*values, left, right]).all() else ""

    order = np.argsort([-each.mean for each in outcomes], kind="stable")
    pairs = [(segments[place], outcomes[place]) for place in order]
    bars = [Bar(segment, each, stretch(0, each.mean), stretch(each.low, each.high)) for segment, each in pairs]
    return Chart(bars, stretch(outcomes[0].overall))
