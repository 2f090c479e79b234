"""Means over seeds and paired differences between recipes, with 95 % intervals, of any table."""

import warnings
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from carrylens.arithmetic.operations.choices import CHOICES, MIXED
from carrylens.arithmetic.operations.tables import OPERATION
from carrylens.evidence.comparison import medians, require_one_row_each
from carrylens.studies.outcomes import accuracy_column
from carrylens.support.errors import InputError, InputWarning
from carrylens.support.statistics import Estimate, across_seeds, proportion

_RESULT = ["mean", "low", "high", "seeds", "missing"]


def summarise(
    runs: pd.DataFrame, table: pd.DataFrame, column: str, by: Sequence[str], baseline: str | None
) -> pd.DataFrame:
    """`runs` has the `run`, `recipe` and `seed` of all the study's runs."""
    require_columns(runs, table, column, by)
    require_one_row_each(table, column, by)
    by = [name for name in by if name != "recipe"]
    values = _of_every_seed(runs, table, column, by)
    is_count = baseline is None and _holds_truths(table[column])
    if baseline is not None:
        values = _less_baseline(values, baseline, by)

    rows = []
    for key, seeds in values.groupby(["recipe", *by], sort=False, dropna=False):
        found = _estimate(seeds["_value"].to_numpy(float), is_count)
        missing = int((~np.isfinite(seeds["_value"])).sum())
        rows.append([*key, found.value, found.low, found.high, len(seeds), missing])
    summary = pd.DataFrame(rows, columns=["recipe", *by, *_RESULT])
    if baseline is None and column == "step" and {"dropped", "last"} <= set(table):
        recipes = runs.set_index("run").recipe
        return _with_medians(summary, table.assign(recipe=table.run.map(recipes)), by)
    if summary.missing.any():
        warnings.warn(
            f"some seeds have no {column} in this table, so some rows have no mean. A mean is over "
            "all of a recipe's seeds, as those without a value are seldom a random few.",
            InputWarning,
            stacklevel=3,
        )
    return summary


def _with_medians(summary: pd.DataFrame, drops: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """A digit that never dropped leaves no mean, but a median can still be estimated."""
    # A seed that diverged will never drop, so it has waited as long as any of its recipe.
    waited = drops.groupby("recipe")["last"].transform("max")
    seeds = drops.assign(value=drops.step.astype(float), censored_at=waited.where(~drops.dropped))
    keys = ["recipe", *by]
    found = medians(seeds.reset_index(drop=True), keys)
    found = found.rename(columns={"low": "median_low", "high": "median_high"})
    return summary.merge(found.drop(columns="missing"), on=[*keys, "seeds"], how="left")


def require_columns(
    runs: pd.DataFrame, table: pd.DataFrame, column: str, by: Sequence[str]
) -> None:
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise InputError("give a DataFrame with some rows, as from measure or table")
    for name in ["run", column, *by]:
        if not isinstance(name, Hashable):
            raise InputError(f"name one column at a time, not {name!r}")
        if name not in table:
            columns = ", ".join(map(str, table.columns))
            raise InputError(f"the table has no column {name!r}; it has {columns}")
    for name in by:
        if name in (column, "run", "seed", *_RESULT):
            raise InputError(f"the summary cannot be split by {name!r}")
    if not (is_numeric_dtype(table[column].infer_objects()) or _holds_truths(table[column])):
        raise InputError(f"the column {column!r} does not hold numbers")
    if strangers := sorted(set(table.run) - set(runs.run), key=str):
        raise InputError(f"{strangers[0]!r} is not a run of this study")


def _holds_truths(values: "pd.Series[float]") -> bool:
    return pd.api.types.infer_dtype(values, skipna=True) == "boolean"


def _of_every_seed(
    runs: pd.DataFrame, table: pd.DataFrame, column: str, by: Sequence[str]
) -> pd.DataFrame:
    """A seed with no row where another run has one is there too, with NaN."""
    all_columns, runs = runs, runs[["run", "recipe", "seed"]]
    given = table[["run", *by]].assign(_value=table[column].astype(float))
    wanted = runs[runs.recipe.isin(runs.recipe[runs.run.isin(given.run)])]
    if by:
        wanted = wanted.merge(given[list(by)].drop_duplicates(), how="cross")
    if OPERATION in by:
        wanted = wanted.merge(_operations_by_recipe(all_columns, given), on=["recipe", OPERATION])
    if "place" in by and "digits" in all_columns and is_numeric_dtype(wanted.place):
        # A shorter sum is not missing the places of a longer one. Only a sign lies above its own.
        by_run = all_columns.set_index("run")
        highest = given.groupby(given.run.map(by_run.recipe)).place.max()
        own = wanted.run.map(by_run.digits).clip(lower=wanted.recipe.map(highest))
        wanted = wanted[~(wanted.place > own).fillna(False)]
    return wanted.merge(given, on=["run", *by], how="left")


def _operations_by_recipe(runs: pd.DataFrame, given: pd.DataFrame) -> pd.DataFrame:
    """An adder's seeds are not missing from the rows of subtraction, but a mixed model's can be."""
    pairs = [given[["run", OPERATION]].merge(runs[["run", "recipe"]])]
    for operation in CHOICES[MIXED]:
        if (column := accuracy_column(operation)) in runs:
            pairs.append(runs.dropna(subset=column).assign(**{OPERATION: operation.name}))
    return pd.concat(rows[["recipe", OPERATION]] for rows in pairs).drop_duplicates()


def _less_baseline(values: pd.DataFrame, baseline: str, by: Sequence[str]) -> pd.DataFrame:
    """Each run's value, less that of the baseline's run with the same seed."""
    recipes = list(values.recipe.unique())
    if baseline not in recipes or len(recipes) == 1:
        raise InputError(
            f"the baseline must be one of two or more recipes in the table, which has {recipes}"
        )
    if values.seed.isna().any() or values.duplicated(["recipe", "seed", *by]).any():
        raise InputError("recipes are compared seed by seed, so each run needs a seed of its own")
    twins = values[values.recipe == baseline][["seed", *by, "_value"]]
    others = values[values.recipe != baseline]
    paired = others.merge(twins, on=["seed", *by], how="left", suffixes=("", "_of_twin"))
    return paired.assign(_value=paired["_value"] - paired["_value_of_twin"])


def _estimate(values: "np.ndarray[tuple[int], np.dtype[np.float64]]", is_count: bool) -> Estimate:
    if not np.isfinite(values).all():
        return Estimate(np.nan, np.nan, np.nan)
    if is_count:
        return proportion(values.sum(), len(values))
    if np.ptp(values) == 0:  # one seed, or seeds that tie, show nothing of their spread
        return Estimate(values[0], np.nan, np.nan)
    return across_seeds(values.tolist())
