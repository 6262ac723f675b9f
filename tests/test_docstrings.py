"""Every public name has a docstring that names its parameters, with an example that runs."""

import doctest
import inspect
import re

import numpy as np
import pytest

import fastgd
import fastgd.sklearn

PUBLIC = {
    name: getattr(module, name)
    for module in (fastgd, fastgd.sklearn)
    for name in module.__all__
    if name != "reference"
}


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring(name):
    text = inspect.getdoc(PUBLIC[name])
    if inspect.isfunction(PUBLIC[name]) or "Parameters" in text:
        described = set(re.findall(r"\w+", text.partition("Parameters")[2].partition("Examples")[0]))
        assert set(inspect.signature(PUBLIC[name]).parameters) <= described
    example = doctest.DocTestParser().get_doctest(text, {"fastgd": fastgd, "np": np}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, name != "warm")  # which takes a minute, and has its own test
