"""Conversion of values to JSON types, aligned text tables and escaped HTML tables."""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any


def to_json_types(value: Any) -> Any:
    """Convert `value` to JSON types. NaN and infinity become None; unknown types become `str`."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_types(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def format_text_table(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """Return `rows` as lines with left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def format_html_table(
    rows: Iterable[Sequence[object]], *, header: Sequence[object] = (), caption: str = ""
) -> str:
    """Return an HTML table whose CSS classes stop MathJax from typesetting text in dollar signs."""
    lines = [f"<caption style='text-align:left'>{escape(caption)}</caption>"] if caption else []
    if header:
        lines.append(f"<thead>{_format_html_row('th', header)}</thead>")
    lines += ["<tbody>", *(_format_html_row("td", row) for row in rows), "</tbody>"]
    return f"<table class='tex2jax_ignore mathjax_ignore'>{''.join(lines)}</table>"


def _format_html_row(tag: str, cells: Iterable[object]) -> str:
    elements = (f"<{tag} style='text-align:left'>{escape(str(cell))}</{tag}>" for cell in cells)
    return f"<tr>{''.join(elements)}</tr>"
