"""New names in a finished page. Drawing it again would need the rows, and what a saved model does not keep."""

import re
from collections.abc import Mapping

from markupsafe import Markup, escape

from covey.plot.style import shortened

_NAME = re.compile(
    r'(?P<opening><span class="badge"[^<>]*>(?P<badge>\d+)</span>\s*<\w+[^<>]*>'
    r'|<\w+[^<>]* data-segment="(?P<mark>\d+)"[^<>]*>)'
    r"(?P<text>[^<>]+)(?=</)"
)


def with_names(page: str, old: Mapping[int, str], new: Mapping[int, str]) -> str | None:
    """A name stands after its segment's badge, or in an element with `data-segment`. None if no `old` one does."""
    n_found = 0

    def replace(match: re.Match[str]) -> str:
        nonlocal n_found
        number = int(match["badge"] or match["mark"])
        shown = Markup(match["text"]).unescape()
        if number not in old or shown != shortened(old[number], len(shown)):
            return match[0]
        n_found += 1
        return match["opening"] + str(escape(shortened(new[number], 200))) if number in new else match[0]

    page = _NAME.sub(replace, page)
    return page if n_found else None
