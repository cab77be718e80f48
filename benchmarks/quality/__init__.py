"""How well the defaults find the true groups in public data, and the training of the judge that they rest on."""

from benchmarks.harness import Settings


def run(settings: Settings) -> None:
    from benchmarks.quality.suite import PARTS  # Training needs none of it.

    for part in PARTS:
        part(settings)
