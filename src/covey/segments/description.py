"""A name, traits and a rule for each of some groups of a sample's rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covey.segments.bins import bin_columns
from covey.segments.naming import choose_traits, distinct_names
from covey.segments.profiles import as_groups, quartiles_of, show_share
from covey.segments.rules import Rule, find_rule, no_rule, word_rule
from covey.segments.space import Sample, Space
from covey.segments.terms import Mentions, term_traits, top_terms, without_forms
from covey.segments.traits import MOST, Trait, find_traits
from covey.tables.columns.aggregates import MIN_ROWS_TO_DESCRIBE
from covey.tables.names import listed

TOO_FEW = "too few rows to describe"
NEARLY_BLANK = "nearly blank rows"
MIN_STRENGTH_BESIDE_TEXTS = 0.3
MIN_RULE_SHARE = 0.35
"""A rule with less recall or precision misleads more than it helps."""


class Description(NamedTuple):
    name: str
    traits: tuple[Trait, ...]
    """Those of columns, and then the top terms of texts, which have no `column`."""
    evidence: tuple[str, ...]
    rule: Rule


def describe(
    space: Space, sample: Sample, labels: np.ndarray, numbers: list[int], taken: Sequence[str] = ()
) -> list[Description]:
    """One for each of the `numbers` among the sample's `labels`. The names differ, also from those `taken`."""
    preparation = space.preparation
    groups = as_groups(labels, numbers)
    columns = bin_columns(preparation, sample.rows.values)
    candidates = find_traits(columns, groups, len(numbers))
    texts = () if space.vocabulary is None else space.vocabulary.columns
    terms = top_terms(sample.table, texts, preparation.columns, groups, len(numbers)) if texts else [{}] * len(numbers)

    is_blank = preparation.are_blank(sample.rows.values) & (not texts)
    blank = [group for group in range(len(numbers)) if len(numbers) > 1 and is_blank[groups == group].mean() >= MOST]

    parts = []
    traits: list[list[Trait]] = []
    rules = []
    for group, mentions in enumerate(terms):
        is_inside = groups == group
        if np.count_nonzero(is_inside) < MIN_ROWS_TO_DESCRIBE and len(numbers) > 1:
            parts.append([TOO_FEW])
            traits.append([])
            rules.append(no_rule(is_inside))
            continue
        options = candidates[group] + term_traits(mentions, is_inside)
        chosen, n_named = choose_traits(options, groups, group, taken)
        parts.append([each.text for each in chosen[:n_named]])
        is_vague = all(each.column and each.strength < MIN_STRENGTH_BESIDE_TEXTS for each in chosen[:n_named])
        if not n_named or (mentions and is_vague and all(each.column for each in options)):
            parts[-1].append(_plain_name(sample, is_inside, mentions, numbers))
        if group in blank:  # Their empty tick boxes are no opinion either.
            parts[-1] = [NEARLY_BLANK, *parts[-1][: len(blank) > 1]]
        traits.append(chosen)
        telling = {trait.column for trait in candidates[group]}
        searched = sorted(columns, key=lambda bins: bins.encoder.name not in telling)
        found = find_rule(searched, is_inside, len(numbers)), word_rule(texts, mentions, is_inside)
        useful = [rule for rule in found if rule.conditions and min(rule.recall, rule.precision) >= MIN_RULE_SHARE]
        rules.append(max(useful, key=lambda rule: rule.f1, default=no_rule(is_inside)))

    def remark(group: int, place: int) -> str:
        """What tells apart two segments that have the same traits."""
        column = traits[group][place].column if place < len(traits[group]) else ""
        if not column:
            unsaid = [term for term in without_forms(list(terms[group])) if term not in " ".join(parts[group])]
            return f"some also “{unsaid[0]}”" if unsaid else ""
        if (encoder := preparation.numbers.get(own := preparation.names.index(column))) is None:
            return ""
        values = sample.rows.values[groups == group, own]
        known = np.sort(values[np.isfinite(values)])
        return f"typically {encoder.show(quartiles_of(known, encoder)[1])}" if 2 * len(known) > len(values) else ""

    names = distinct_names(parts, remark, taken)
    return [
        _description(names[group], traits[group], terms[group], _unless_repeated(rules, group, groups), groups == group)
        for group in range(len(numbers))
    ]


def _plain_name(sample: Sample, is_inside: np.ndarray, mentions: Mentions, numbers: list[int]) -> str:
    """For a segment that has no trait, such as one of two rings."""
    if len(numbers) == 1:
        return "all rows" if is_inside.all() else "most rows" if is_inside.mean() > 0.5 else "the one dense group"
    if mentions:
        return f"mixed texts (some mention {listed([f'“{term}”' for term in without_forms(list(mentions))[:2]], 'or')})"
    features = sample.rows.features
    offsets = np.square(features - features.mean(axis=0)).sum(axis=1)
    nearer = np.mean(offsets[is_inside] < np.median(offsets[~is_inside]))
    return "near the average" if nearer >= MOST else "far from the average" if nearer <= 1 - MOST else "a mixed group"


def _unless_repeated(rules: list[Rule], group: int, groups: np.ndarray) -> Rule:
    """Of segments that come out with the same rule, the one that it fits best keeps it."""
    own = set(rules[group].conditions)
    best = max((place for place, rule in enumerate(rules) if set(rule.conditions) == own), key=lambda at: rules[at].f1)
    return rules[group] if best == group else no_rule(groups == group)


def _description(name: str, traits: list[Trait], mentions: Mentions, rule: Rule, is_inside: np.ndarray) -> Description:
    traits = [trait for trait in traits if trait.column]
    evidence = []
    for trait in traits:
        own, overall = show_share(trait.holds[is_inside].mean()), show_share(trait.holds.mean())
        values = f"exactly {trait.values}" if trait.values.replace(",", "").isdigit() else trait.values
        evidence.append(f"{values + ' for ' if values else ''}{own} of them, against {overall} overall")
    for term, holds in mentions.items():
        traits.append(Trait(term, "", 0.0, holds))
        evidence.append(show_share(holds[is_inside].mean()))
    return Description(name, tuple(traits), tuple(evidence), rule)
