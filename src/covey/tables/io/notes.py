"""What a reader tells its caller."""


class Caution(str):
    """A note that records were left out or may be misread. It is shown even to a caller who asked for quiet."""


def and_more(n_others: int) -> str:
    return f" and {n_others:,} more" if n_others > 0 else ""
