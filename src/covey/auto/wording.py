"""What was chosen and why, in plain sentences."""

from collections.abc import Sequence

from covey.auto.candidates import MAX_K
from covey.auto.contest import Candidate

ONLY_A_CUT = "they are a useful cut, not natural groups"
_SPACES = {
    "as given": "the columns as given",
    "scaled": "the scaled columns",
    "weighted": "the columns weighted by relevance",
    "whitened": "the whitened columns",
    "cosine": "the rows' directions",
}


def origin(candidates: Sequence[Candidate], with_runners_up: bool = True) -> str:
    """Where the first candidate comes from, and what came next."""
    winner = candidates[0]
    others = dict.fromkeys(str(each.k) for each in candidates[1:] if each.k not in (0, winner.k))
    runners_up = f" The next best numbers were {' and '.join(list(others)[:2])}." * (
        with_runners_up and len(others) > 1
    )
    method = f"a {winner.method}" if winner.method.endswith("mixture") else winner.method
    method = "the consensus of several methods" if method == "consensus" else method
    limit = f" No more than {MAX_K} are looked for, so there may be more." * (winner.k > 0.8 * MAX_K)
    return f"They come from {method} on {_SPACES[winner.space]}.{runners_up}{limit}"


def reasons(candidates: Sequence[Candidate], is_clear: bool, has_groups: bool) -> str:
    k = candidates[0].k
    if k == 1:
        return (
            "The rows form one cluster, as asked." if has_groups else "The rows show no groups, so they stay together."
        )
    if is_clear:
        claim = f"These {k} clusters are natural groups: they stand apart, and are found again on part of the rows."
    elif has_groups:
        claim = f"The rows seem to have groups, but these {k} clusters are not certain: another cut may be as good."
    else:
        claim = f"No clear gaps part these {k} clusters, so they divide a continuum: {ONLY_A_CUT}."
    return f"{claim} {origin(candidates)}"
