"""Charts drawn in a second process."""

import os

import altair as alt
import pandas as pd
import pytest

from carrylens.errors import StudyError
from carrylens.reporting.drawing import Drawer
from carrylens.reporting.style import save_chart


def chart(title):
    return alt.Chart(pd.DataFrame({"x": [1, 2]}), title=title).mark_point().encode(x="x:Q")


def test_each_chart_lands_at_its_marker_and_in_its_files(tmp_path):
    with Drawer(tmp_path, ["svg", "pdf"]) as drawer:
        first, second = (drawer.start(chart(name), "1", name) for name in ("one", "two"))
        page = drawer.filled_in(f"{second}|{first}")
    one, two = (save_chart(chart(name), tmp_path / "alone.svg") for name in ("one", "two"))
    assert page == f"{two}|{one}"
    assert (tmp_path / "1-one.svg").read_text() == one
    assert (tmp_path / "1-two.pdf").read_bytes().startswith(b"%PDF")


def test_a_killed_process_is_told_of_plainly(tmp_path):
    with pytest.raises(StudyError, match="lack of memory"), Drawer(tmp_path, []) as drawer:
        drawer.process.submit(os._exit, 1).result()
