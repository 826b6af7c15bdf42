"""A warning from our code fails the test that meets it, and shows a user their own line."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import mubench as mb
from mubench._log import MubenchWarning, quiet_mudata, warn


def test_our_warnings_point_at_the_caller_and_fail_tests(paired):
    with pytest.warns(UserWarning, match="MT-") as caught:
        mb.pp.rna_qc(paired, copy=True)
    assert [each.filename for each in caught if each.category is MubenchWarning] == [__file__]
    with pytest.raises(MubenchWarning):
        mb.pp.rna_qc(paired)


def test_a_decorator_does_not_take_the_callers_place():
    with pytest.warns(MubenchWarning) as caught:
        quiet_mudata()(warn)("doubtful")
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "line",
    [
        "np.log(0)",
        "np.var([1.0], ddof=1)",
        "np.ones(1, complex).astype(float)",
        "np.corrcoef([1, 1], [1, 2])",
        "pd.DataFrame([[1, 2]], columns=['a', 'a']).to_dict()",
        "pd.DataFrame({'a': [1]}).b = [1]",
        "csr_array((2, 2))[0, 0] = 1",
    ],
)
def test_warnings_of_libraries_from_our_lines_fail_tests(line):
    with pytest.raises(Warning):
        exec(line, {"__name__": "mubench._math.made_up", "np": np, "pd": pd, "csr_array": csr_array})
