"""A text as its reader would see it, without the marks of HTML, Markdown or BBCode."""

import html

import polars as pl

_ENTITY = r"&(#\d+|#x[0-9a-fA-F]+|[A-Za-z]\w+);"
_BROKEN_ENTITY = r"(^|[^&])(#\d\d\d?\d?|\b(?:quot|amp|nbsp|lt|gt|apos));"
"""Some exports drop the ampersand."""
_HIDDEN = "|".join(
    [
        *(rf"<{tag}\b.*?</{tag}>" for tag in ("style", "script", "head")),
        r"<!--.*?-->",
        r"<[/!?]?[a-z][^<>]*>",
        r"\[/?(b|i|u|s|url|img|quote|code|color|size|font|list|center)(=[^\]]*)?\]",
        r"!\[[^\]]*\]\([^)\s]*\)",
        r"\]\([^)\s]*\)",
        r"\{\{.*?\}\}",
        r"```\w*|\*\*|__+|(?m:^#+ )",
        r"(?-i:\\[nrt]|_x000D_)",
    ]
)


def without_markup(texts: pl.Series) -> pl.Series:
    """Entities come first, as tags may be written with them. They may have been escaped twice."""
    texts = _unescaped(_unescaped(texts).str.replace_all(_BROKEN_ENTITY, "${1}&${2};"))
    return texts.str.replace_all(f"(?is){_HIDDEN}", " ")


def _unescaped(texts: pl.Series) -> pl.Series:
    rows = texts.str.contains(_ENTITY).arg_true()
    return texts.clone().scatter(rows, [html.unescape(text) for text in texts.gather(rows)]) if len(rows) else texts
