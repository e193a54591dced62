"""Decimal separators and currency signs."""

import numpy as np
import pandas as pd
import pytest

from gensim_clinical import InputError, Table


@pytest.mark.parametrize(
    "cells",
    [
        ["1200.5", "0.25", "n/a"],
        ["1,200.5", ".25", None],
        ["1.200,5", "0,25", "?"],
        ["1\u00a0200,5", "+2,5E-1", ""],
    ],
)
def test_decimal_point_and_decimal_comma(cells):
    numbers = Table(pd.DataFrame({"x": cells})).numbers("x")
    np.testing.assert_array_equal(numbers, [1200.5, 0.25, np.nan])


@pytest.mark.parametrize(("cell", "message"), [("1,200", "thousands"), ("Smith", "a number")])
def test_ambiguous_number_and_text_are_rejected(cell, message):
    with pytest.raises(InputError, match=f"row 2, column 'x'.*{message}"):
        Table(pd.DataFrame({"x": ["3", cell]})).numbers("x")


@pytest.mark.parametrize(
    "cells",
    [["$1,250.50", "-$3", "7"], ["1.250,50 €", "-3\u00a0€", "7 €"], ["£ 1250.5", "£-3", "£7"]],
)
def test_single_currency_sign_is_removed(cells):
    assert Table(pd.DataFrame({"cost": cells})).numbers("cost").tolist() == [1250.5, -3, 7]


def test_mixed_currencies_are_rejected():
    with pytest.raises(InputError, match="number"):
        Table(pd.DataFrame({"cost": ["$1", "€2"]})).numbers("cost")
