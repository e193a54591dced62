"""The entry point that dispatches to a visit reader plugin."""

import os
from typing import Any

from ...errors import InputError
from ...persistence.input_files import record_input_files
from ...registry import call_implementation
from ..data.visits import Visits


def read_visits(source: Any, *, format: str = "table", **options: Any) -> Visits:
    """Read visits from a table, a data frame or the files of a known data set.

    Parameters
    ----------
    source
        The location of the data. For the `table` format, any source that `Table` accepts.
    format
        `table`, `fhir`, `mimic`, `omop`, `meds`, `synpuf`, `med2vec`, or a plugin's reader.
    **options
        Passed to the reader. The `table` format requires `patient`, `codes`, and `time` or
        `visit`. `Records` describes these and the other options.

    Returns
    -------
    Visits
        Its `summary()` counts what was read and what was dropped.

    Raises
    ------
    InputError
        If `format` or an option is unknown, or the data is missing, invalid or ambiguous.

    Examples
    --------
    >>> import pandas as pd
    >>> claims = pd.DataFrame(
    ...     {"person": [1, 1], "date": ["2020-03-01", "2020-01-15"], "dx": ["4280", "4019 25000"]}
    ... )
    >>> visits = read_visits(claims, patient="person", time="date", codes="dx", system="ICD9CM")
    >>> visits.to_sequences()
    [[['ICD9CM/250.00', 'ICD9CM/401.9'], ['ICD9CM/428.0']]]
    """
    visits = call_implementation("clinical_visit_readers", format, source, **options)
    if not isinstance(visits, Visits):
        raise InputError(f"the reader {format!r} must return Visits, got a {type(visits).__name__}")
    sources = source if isinstance(source, list | tuple) else [source]
    # An option can name a second input file, as `types` does for the med2vec reader.
    paths = (value for value in options.values() if isinstance(value, str | os.PathLike))
    record_input_files(visits, *sources, *filter(os.path.isfile, paths))
    return visits
