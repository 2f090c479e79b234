import re
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from carrylens.curves.readers import workbooks
from carrylens.support.errors import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error")  # a warning that no test asks for is a fault

CURVE = ([0, 10, 20], [2.5, 1.25, 0.5])
ROWS = [["step", "loss"], [0, 2.5], [10, 1.25], [20, 0.5]]


@pytest.fixture
def read(tmp_path, points):
    def read(**sheets):
        book = openpyxl.Workbook()  # its first sheet stays empty
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "run.xlsx")
        return points(tmp_path / "run.xlsx")

    return read


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["My run; seed 1,\nsecond try"], [], *ROWS[:2], [], *ROWS[2:]],
        [[], *([None, None, *row] for row in ROWS)],
        [[f" {cell} " for cell in row] for row in ROWS],
        [*ROWS, [30, "#N/A"]],
        [["Date", *ROWS[0]], *([datetime(2025, 1, 1), *row] for row in ROWS[1:])],
    ],
)
def test_the_way_a_sheet_is_typed_does_not_change_its_curve(read, rows):
    assert read(run=rows) == {"loss": CURVE}


def test_each_sheet_is_a_run_or_a_metric(read):
    runs = [["step", "base"], *ROWS[1:]]
    assert read(a=ROWS, b=ROWS, acc=runs) == dict.fromkeys(
        ["a - loss", "b - loss", "acc/base"], CURVE
    )


@pytest.mark.parametrize("rows", [[["Trained on Monday"]], [["lr", 0.1], ["width", 128]]])
def test_a_sheet_without_curves_is_left_out_with_a_warning(read, rows):
    with pytest.warns(InputWarning, match="left out a sheet: .*'notes'"):
        assert read(notes=rows, run=ROWS) == {"loss": CURVE}


def test_the_cells_that_pandas_merges(tmp_path, points):
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0]).set_index("step")
    pd.concat({"a": frame, "b": frame}, names=["run"]).to_excel(tmp_path / "run.xlsx")
    assert openpyxl.load_workbook(tmp_path / "run.xlsx").active.merged_cells.ranges
    assert points(tmp_path / "run.xlsx") == {"a - loss": CURVE, "b - loss": CURVE}


def test_formulas_that_were_never_worked_out_warn(read):
    rows = [[*ROWS[0], "twice"], *([*row, "=B2*2"] for row in ROWS[1:])]
    with pytest.warns(InputWarning, match="'twice' has no values. If it has formulas"):
        assert read(run=rows) == {"loss": CURVE}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "only empty sheets"),
        ([["Title"], *ROWS, [30, "#DIV/0!"]], "sheet 'run', row 6: cannot read '#DIV/0!'"),
        ([*ROWS, {"XFD": 1}], "16,384 columns"),
    ],
)
def test_bad_sheets_name_the_cause(read, rows, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(run=rows)


def test_a_file_that_is_no_workbook(tmp_path, points):
    (tmp_path / "run.xlsx").write_text("step,loss\n0,1\n")
    with pytest.raises(InputError, match="no Excel workbook"):
        points(tmp_path / "run.xlsx")


def test_a_workbook_is_measured_before_it_is_unpacked(read, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_UNPACKED", 1000)
    monkeypatch.setattr(openpyxl, "load_workbook", pytest.fail)
    with pytest.raises(InputError, match="unpacks to"):
        read(run=ROWS)
