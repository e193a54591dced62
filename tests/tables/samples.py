"""One small table, and functions that the table tests share."""

import pandas as pd

from gensim_clinical.tables.chunks import load_tables
from gensim_clinical.tables.database import open_private_database

CSV_TEXT = 'id,term,note\n007,Ménière,"ringing, ""loud""\nand dizzy"\n8,gout,\n9,flu,fever\n'


ROWS = [
    ("007", "Ménière", 'ringing, "loud"\nand dizzy'),
    ("8", "gout", None),
    ("9", "flu", "fever"),
]


NAMES = ["id", "term", "note"]


FRAME = pd.DataFrame(ROWS, columns=NAMES)


def format_frame(sep=",", **options):
    return FRAME.to_csv(sep=sep, **{"index": False, **options})


def read_with_database(table):
    with open_private_database() as db:
        query = "SELECT nullif(COLUMNS(*).trim(), '') FROM cells WHERE trim(c0) <> ''"
        load_tables(db, {"t": query}, table.parts, NAMES)
        return db.execute("FROM t").fetchall()


def format_error_chain(error):
    chained = [error.__cause__, error.__context__]
    return repr(error) + "".join(format_error_chain(link) for link in chained if link)
