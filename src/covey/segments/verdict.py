"""What is said of the segments once they are found. "Natural groups" is a claim about them, and not about the table."""

from dataclasses import replace

import numpy as np

from covey.auto.contest import Candidate
from covey.auto.wording import ONLY_A_CUT, origin
from covey.segments.choice import FEW_ROWS_A_SEGMENT, Choice, Plan
from covey.segments.clustering import Clustering

MAX_CLEAR_NOISE = 0.25


def judge_segments(
    plan: Plan, clustering: Clustering, found: np.ndarray, stabilities: np.ndarray, was_given: bool, is_auto: bool
) -> Choice:
    """`found` are the sample's labels, and `stabilities` have one for each. `was_given` is whether k was."""
    k = len(np.unique(found[found >= 0]))
    noise = float(np.mean(found < 0))
    if clustering.n_found == 0:
        return Choice(
            1, False, f"The method {clustering.method} found no dense group, so all the rows form one segment.", None
        )
    is_clear = False
    candidates: tuple[Candidate, ...] = ()
    if (contest := plan.contest) is not None and k > 1:
        accuracy = contest.accuracy_of(found)
        is_clear = noise < MAX_CLEAR_NOISE and contest.is_clear(k, accuracy, stabilities[found[found >= 0]])
        method = plan.winner.entry.method if plan.winner else "k-means" if is_auto else clustering.method
        candidates = contest.candidates(Candidate(method, contest.views[plan.view].kind, k, round(accuracy, 3)), found)

    sentences = _count(clustering, k, noise, was_given)
    if k > 1:
        sentences += _claim(plan, k, is_clear, len(found), was_given or clustering.k is None)
    elif not sentences:
        sentences = ["The rows are too few or too alike to divide."]
    if candidates and is_auto:
        sentences.append(origin(candidates, with_runners_up=is_clear and not was_given))
    evidence = None if clustering.k is None else plan.evidence
    evidence = evidence and replace(evidence, k=k if is_clear else 1, best_cut=plan.k, clear=is_clear)
    return Choice(k, is_clear, " ".join(sentences), evidence, candidates)


def _count(clustering: Clustering, k: int, noise: float, was_given: bool) -> list[str]:
    method = clustering.method
    n_found = clustering.n_found
    if clustering.k is None:
        sentences = [f"The method {method} found {n_found:,} segment{'s' * (n_found > 1)} by itself."]
        sentences += [f"Only the largest {k} are kept."] * (k < n_found)
        return sentences + [f"About {noise:.0%} of the rows are in none."] * (noise >= 0.005)
    asked = "one segment" if clustering.k == 1 else f"{clustering.k} segments"
    return [f"You asked for {asked}."] * was_given + [f"The method {method} filled {k} of the {clustering.k}."] * (
        k != clustering.k
    )


def _claim(plan: Plan, k: int, is_clear: bool, n_rows: int, is_fixed: bool) -> list[str]:
    if is_clear:
        return [
            "They are natural groups." if is_fixed else f"The table has natural groups, and {k} segments fit them best."
        ]
    best = plan.contest.rated[0] if plan.contest and plan.contest.has_groups else None
    if plan.contest and best and best.entry.k != k and plan.contest.is_clear(best.entry.k, best.accuracy, np.ones(1)):
        return [
            f"These {k} segments are a useful cut, not natural groups: the table's clearest split has {best.entry.k}."
        ]
    claim = f"No clear gaps part these {k} segments, so they divide a continuum: {ONLY_A_CUT}."
    return [claim] + ["With so few rows, real gaps could go unseen."] * (n_rows < FEW_ROWS_A_SEGMENT * k)
