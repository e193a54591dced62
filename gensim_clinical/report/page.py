"""Renders the data, the style sheet and the scripts as one HTML document."""

import json
from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

_SCRIPTS = (
    "base.js",
    "plots.js",
    "charts.js",
    "map.js",
    "explorer.js",
    "coordinates.js",
    "main.js",
)


def render_page(data: dict[str, Any]) -> str:
    """Return the HTML. Its content security policy allows only the bundled style and scripts."""
    style, script = _read_asset("page.css"), "\n".join(map(_read_asset, _SCRIPTS))
    return Template(_read_asset("page.html")).substitute(
        title=escape(data["title"]).encode(errors="replace").decode(),
        # Escaping "<" prevents any string from closing the script element.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        style=style,
        style_hash=_compute_hash(style),
        script=script,
        script_hash=_compute_hash(script),
    )


def _read_asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def _compute_hash(text: str) -> str:
    return b64encode(sha256(text.encode()).digest()).decode()
