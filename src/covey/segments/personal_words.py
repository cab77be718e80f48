"""The words in free texts that are people's names, or may be. A name does not count, and neither is shown.

A word is judged by how the texts write it, by what comes before it, and by lists of words, names and places.
"""

import polars as pl

from covey.tables.columns import lexicon

WORD = r"\p{Han}{1,2}|[[\p{L}\p{M}]--\p{Han}]{2,}"
MIN_CAPITALS = 0.005
"""Texts with a smaller share of capitalised words do not mark names."""
_CUES = "regards sincerely cheers signed dear hi hello mr mrs ms miss dr prof herr frau grüße gruß cordialement saludos"
_WEAK_CUES = "thanks best yours wishes name"


def personal_words(texts: pl.Series) -> tuple[set[str], set[str]]:
    """Among the words that occur more than once, in lower case: the names, and other words that must not be shown."""
    tokens = texts.str.extract_all(WORD).to_frame("written").with_row_index("row").explode("written").drop_nulls()
    tokens = tokens.with_columns(word=pl.col("written").str.to_lowercase())
    words = tokens["word"].filter(tokens["word"].is_duplicated()).unique().to_list()
    rare = {word for word in words if not lexicon.is_everyday(lexicon.plain(word))}
    listed = {word for word in words if lexicon.is_listed_name(lexicon.plain(word))}
    given = {word for word in rare & listed if lexicon.plain(word) in lexicon.given_names()}

    english = listed & set().union(*lexicon.english_names())

    counts = _count_uses(tokens, given, rare, listed).filter(pl.col("word").is_in(words))
    has_capitals = int(counts["capitalised"].sum()) > MIN_CAPITALS * int(counts["uses"].sum())
    capitalised = set(counts.filter(pl.col("capitalised") > pl.col("lower"))["word"])
    capitalised_inside = set(counts.filter(pl.col("inside") > pl.col("lower"))["word"])
    lower = set(counts.filter(2 * pl.col("lower") >= pl.col("uses"))["word"]) if has_capitals else set()
    cued = set(counts.filter(2 * pl.col("cued") >= pl.col("uses"))["word"])

    unknown = {word for word in rare if not lexicon.is_word_of("en", lexicon.plain(word))}
    if 2 * len(unknown) > len(words):
        # German nouns have capitals, and few words of any language are in the English list.
        language = lexicon.language_of(rare)
        native = {word for word in rare - listed if language and lexicon.is_word_of(language, word)}
        unknown = (capitalised & unknown) - native
        cued -= native
    names = (given - lower) | (cued & (rare | (listed & (capitalised | english))))
    # A brand or a drug is written as a name is. It tells topics apart, so it counts unless it is used as one.
    doubtful = unknown | ((listed & rare) - lower) | (listed & capitalised_inside)
    places = {word for word in doubtful if lexicon.plain(word) in lexicon.places_and_colours()} if doubtful else set()
    return names, doubtful - places


def _count_uses(tokens: pl.DataFrame, given: set[str], rare: set[str], listed: set[str]) -> pl.DataFrame:
    """Each word's uses: in all, in lower case, capitalised, so after another word, and after a cue."""

    def before(n_words: int) -> pl.Expr:
        return pl.when(pl.col("row").shift(n_words) == pl.col("row")).then(pl.col("word").shift(n_words))

    cues = _CUES.split()
    is_capitalised = pl.col("written").str.contains(r"^\p{Lu}.*\p{Ll}")
    is_cued = before(1).is_in([*cues, *given]) | (before(2).is_in(cues) & before(1).is_in(list(rare)))
    given_names, family_names = map(list, lexicon.english_names())
    is_first_half = pl.col("word").is_in(given_names) & pl.col("word").shift(-1).is_in(family_names)
    is_first_half |= is_capitalised & is_capitalised.shift(-1) & pl.col("word").is_in(list(listed | rare))
    is_first_half &= pl.col("row").shift(-1) == pl.col("row")
    is_last = (pl.col("row").shift(-1) != pl.col("row")).fill_null(True)
    is_cued |= is_first_half | is_first_half.shift(1) | (is_capitalised & is_last & before(1).is_not_null())
    for n_before, n_after in (1, 2), (2, 1):  # A weak cue counts for the last two words.
        is_near_end = (pl.col("row").shift(-n_after) != pl.col("row")).fill_null(True)
        is_cued |= before(n_before).is_in(_WEAK_CUES.split()) & is_near_end
    marks = tokens.select(
        "word",
        uses=pl.repeat(1, pl.len()),
        lower=pl.col("written") == pl.col("word"),
        capitalised=is_capitalised,
        inside=is_capitalised & before(1).is_not_null(),
        cued=is_cued.fill_null(False),
    )
    return marks.group_by("word").sum()
