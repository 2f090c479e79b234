"""The operations of a mixed run share its record, so its phases need to read that only once."""

from pathlib import Path
from unittest.mock import Mock

import carrylens
from carrylens.curves import phases
from carrylens.runs import run

MIXED_RUN = Path(__file__).parents[2] / "fixtures" / "mixed-run-format-1"


def test_each_table_is_read_once_and_each_curve_searched_once(monkeypatch):
    read, detect = Mock(wraps=run.read_table), Mock(wraps=phases.detect)
    monkeypatch.setattr(run, "read_table", read)
    monkeypatch.setattr(phases, "detect", detect)
    found = carrylens.phases(MIXED_RUN, progress=False)
    assert set(found.curves.operation) == {"add", "subtract"}
    assert [call.args[0].name for call in read.call_args_list] == ["heldout.csv", "answers.csv"]
    assert detect.call_count == len(found.names)
