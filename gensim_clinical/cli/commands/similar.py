"""The `similar` command."""

import argparse
import textwrap
from functools import partial
from inspect import signature
from typing import Any

from ...errors import InputError
from ...formatting import format_text_table
from ...loading import load_vectors
from ..console import print_result
from ..parser import MODEL_HELP, POSITIVE_INTEGER, CommandParser

USAGE = "MODEL TERM [TERM ...]"

shorten_text = partial(textwrap.shorten, width=72, placeholder=" ...")


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("queries", nargs="+", metavar="term", help="terms or codes, in any form")
    parser.add_argument("--topn", **POSITIVE_INTEGER, default=10, help="neighbours per query")
    parser.add_argument(
        "--unseen", action="store_true", help="search the glossary terms that occur in no note"
    )
    parser.add_argument(
        "--system", action="append", help="list only codes of this system; can be repeated"
    )


def run_command(args: argparse.Namespace) -> None:
    wv = load_vectors(args.model)
    result, errors = {}, []
    for query in args.queries:
        try:
            result[query] = find_neighbours(wv, query, args.topn, args.unseen, args.system)
        except InputError as error:
            errors.append(str(error))
    if result:
        sections = (format_neighbours(wv, query, rows) for query, rows in result.items())
        print_result(args, result, "\n\n".join(sections))
    if errors:
        raise InputError("; ".join(dict.fromkeys(errors)))


def find_neighbours(
    wv: Any, query: str, topn: int, unseen: bool = False, systems: list[str] | None = None
) -> list[dict[str, Any]]:
    """Return the key, cosine similarity and description of the `topn` nearest keys."""
    from ...vectors.exports import describe_key

    if unseen and not hasattr(wv, "most_similar_unseen"):
        raise InputError("--unseen needs a Definition2Vec model")
    if systems and "system" not in signature(wv.most_similar).parameters:
        raise InputError("--system needs a Med2Vec or a History2Vec model")
    options = {"system": systems} if systems else {}
    try:
        wv.get_vector(query)  # its KeyError states the cause, unlike that of most_similar
        pairs = (wv.most_similar_unseen if unseen else wv.most_similar)(query, topn=topn, **options)
    except KeyError as error:
        raise InputError(f"{error.args[0]}{_suggest_codes(wv, query)}") from None
    return [
        {"key": key, "similarity": similarity, "description": describe_key(wv, key)}
        for key, similarity in pairs
    ]


def format_neighbours(wv: Any, query: str, rows: list[dict[str, Any]]) -> str:
    """Format the result of `find_neighbours` as a heading and a table."""
    from ...vectors.exports import describe_key

    heading = f"{query}  {shorten_text(describe_key(wv, query))}".rstrip()
    cells = [
        (f"{row['similarity']:.3f}", str(row["key"]), shorten_text(row["description"]))
        for row in rows
    ]
    return f"{heading}\n{format_text_table(cells, '  ')}"


def _suggest_codes(wv: Any, query: str) -> str:
    """Return a hint that lists up to three codes whose descriptions contain `query`."""
    matches = [
        f"{code} ({shorten_text(description)})"
        for code, description in getattr(wv, "descriptions", {}).items()
        if query.lower() in description.lower()
    ]
    return f"; did you mean {' or '.join(matches[:3])}?" if matches else ""
