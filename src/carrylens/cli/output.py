"""Results as JSON or as text."""

import json
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def records(table: "pd.DataFrame") -> list[dict[str, Any]]:
    """Rows for JSON, with null for what is missing."""
    rows: list[dict[str, Any]] = json.loads(table.to_json(orient="records", double_precision=15))
    return rows


def print_json(document: object) -> None:
    # Python writes NaN and Infinity, which are not JSON; reading them back makes them null.
    print(json.dumps(json.loads(json.dumps(document), parse_constant=lambda _: None), indent=1))


def print_table(table: "pd.DataFrame", percent: Collection[object] = ()) -> None:
    def cell(column: object, value: Any) -> str:
        if value is None or value != value:
            return ""
        if column in percent:
            return f"{value:.1%}"
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return str(value)

    rows = [
        {str(c): cell(c, value) for c, value in row.items()} for row in table.to_dict("records")
    ]
    print(type(table)(rows).to_string(index=False) if rows else "(none)")
