"""One column of a table, set against the settings that a study varies."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from carrylens.evidence import tables
from carrylens.evidence.measurement import Measurement
from carrylens.evidence.results import Group
from carrylens.runs.lists import setting_text
from carrylens.runs.recipe import Recipe
from carrylens.support import survival
from carrylens.support.errors import InputError

PRESET, PLACE = "preset", "place"
_SETTINGS = {setting.name for setting in fields(Recipe)}


@dataclass(frozen=True, eq=False)
class Compared:
    column: str
    by: tuple[str, ...]  # what tells its cells apart. A cell has one value from each seed
    seeds: pd.DataFrame  # run, `by`, value, and `censored_at` if the value lies beyond that
    medians: pd.DataFrame  # `by`, median, low, high, seeds, censored, missing
    caveats: tuple[str, ...] = ()  # sentences without which it could mislead


def grid_settings(groups: Sequence[Group]) -> list[str]:
    """Those that a grid varies, in its order. A recipe's name has them, as in "quick lr=0.01"."""
    recipes = [group.recipe for group in groups if group.recipe]
    named = [dict.fromkeys(re.findall(r" (\w+)=", group.name)) for group in groups]
    if len(recipes) < len(groups):
        return []
    in_all = [name for name in named[0] if name in _SETTINGS and all(name in n for n in named)]
    return [name for name in in_all if len({getattr(recipe, name) for recipe in recipes}) > 1]


def settings_table(groups: Sequence[Group]) -> pd.DataFrame:
    """Indexed by recipe, with the columns that tell the recipes apart; none if there is one."""
    names = [group.name for group in groups]
    table = pd.DataFrame(
        {name: [setting_value(group, name) for group in groups] for name in grid_settings(groups)},
        index=pd.Index(names, name="recipe"),
    )
    presets = [name.split(" ")[0] for name in names]
    if len(set(presets)) > 1 and all(group.recipe for group in groups):
        table[PRESET] = presets
    if len(groups) > 1 and (table.columns.empty or table.duplicated().any()):
        return pd.DataFrame({PRESET: names}, index=table.index)
    # A setting that is a number in only some recipes, such as `head_start`, counts as a name.
    is_text = [name for name in table.columns if not is_number(table[name])]
    return table.assign(**{name: table[name].map(_as_name) for name in is_text})


def setting_value(group: Group, name: str) -> object:
    value = getattr(group.recipe, name, None)
    return setting_text(name, value) if isinstance(value, tuple) else value


def is_number(values: "pd.Series[float]") -> bool:
    return values.dtype.kind in "iuf" and bool(values.notna().all())


def _as_name(value: object) -> str:
    is_none = value is None or value == "" or value != value  # the last is NaN
    return "none" if is_none else str(value).removesuffix(".0")


def pooled(groups: Sequence[Group], measurement: Measurement) -> pd.DataFrame:
    """The table of all the runs that have it, with `run`, `recipe` and `seed` in front."""
    having = [(group, run) for group in groups for run in group.runs if run.has(measurement)]
    filled = [(group, run) for group, run in having if len(run[measurement])] or having[:1]
    keys = pd.DataFrame(
        [(run.name, group.name, run.seed) for group, run in filled],
        columns=["run", "recipe", "seed"],
    )
    parts = [run[measurement] for _, run in filled]
    keys = keys.loc[keys.index.repeat(list(map(len, parts)))].reset_index(drop=True)
    table = pd.concat([keys.astype({"seed": "Int64"}), pd.concat(parts, ignore_index=True)], axis=1)
    if measurement == tables.DROPS:
        table.insert(list(table).index("last"), "dropped", table.step.notna())
    return table


def compare(
    groups: Sequence[Group], table: pd.DataFrame, column: str, by: Sequence[str] = ()
) -> Compared:
    """`table` has a column `run`. Varied settings that `by` leaves out follow it, and then the
    place: runs of different recipes are not seeds of one, and must not be pooled."""
    settings = settings_table(groups)
    if column in settings:
        raise InputError(f"{column} is a setting that the study varies; compare a result by it")
    recipes = {run.name: group.name for group in groups for run in group.runs}
    rows = table.assign(recipe=table.run.map(recipes)).drop(columns=list(settings), errors="ignore")
    rows = rows.join(settings, on="recipe").reset_index(drop=True)
    others = [name for name in [*settings, PLACE] if name in rows and rows[name].nunique() > 1]
    by = list(dict.fromkeys([*by, *(name for name in others if name != column)])) or ["recipe"]
    require_one_row_each(rows, column, by)

    if pd.api.types.infer_dtype(rows[column], skipna=True) == "boolean":
        raise InputError(
            f"{column} is True or False, which has no useful median: summarise gives its share"
        )

    seeds = rows[["run", "recipe", *(name for name in by if name != "recipe")]].copy()
    seeds["value"] = rows[column].astype(float).replace([np.inf, -np.inf], np.nan)
    seeds["censored_at"] = np.nan
    caveats = []
    if is_a_wait(table, column):
        # A seed that diverged will never get there, so it has waited as long as any could.
        planned = {group.name: group.recipe.most_steps for group in groups if group.recipe}
        seeds["censored_at"] = seeds.recipe.map(planned).where(seeds.value.isna())
        caveats += _before_forks(seeds, groups)
    seeds = _with_absent_seeds(seeds, recipes, [name for name in by if name not in settings])
    if PLACE in by and is_number(seeds[PLACE]):
        digits = seeds.recipe.map({group.name: group.digits for group in groups})
        if digits.nunique() > 1:
            seeds = _with_named_ends(seeds, digits)
        elif (seeds[PLACE] > digits).any():
            caveats.append(f"Place {seeds[PLACE].max()} is the sign.")
    seeds = seeds.reset_index(drop=True).drop(columns=[] if "recipe" in by else "recipe")
    return Compared(column, tuple(by), seeds, medians(seeds, by), tuple(caveats))


def _with_named_ends(seeds: pd.DataFrame, digits: "pd.Series[int]") -> pd.DataFrame:
    """The leading digit of a short sum is not like the same place of a longer one."""
    names = (seeds[PLACE] - digits).map({0: "leading", 1: "sign"})
    in_order = seeds.assign(name=names.fillna("")).sort_values(["name", PLACE]).index
    return seeds.assign(**{PLACE: names.astype(object).fillna(seeds[PLACE].astype(str))}).loc[
        in_order
    ]


def _before_forks(seeds: pd.DataFrame, groups: Sequence[Group]) -> list[str]:
    starts = {g.name: g.recipe.start_step for g in groups if g.recipe and g.recipe.start_step}
    inherited = int((seeds.value <= seeds.recipe.map(starts)).sum())
    if not inherited:
        return []
    return [
        f"{inherited:,} of the {len(seeds):,} steps came before their run was forked, so no "
        "setting of the fork could change them."
    ]


def _with_absent_seeds(
    seeds: pd.DataFrame, recipes: Mapping[str, str], within: Sequence[str]
) -> pd.DataFrame:
    """A seed with no row where another of its recipe has one is there too, with no value."""
    rows_of_a_run = seeds.groupby("run")
    if any(
        name != PLACE and rows_of_a_run[name].nunique().max() == 1
        for name in within
        if name != "recipe"
    ):
        return seeds  # such a column sorts the seeds, and none is expected under each of its values
    cells = seeds.drop(columns=["run", "value", "censored_at"]).drop_duplicates()
    every = cells.merge(pd.DataFrame(recipes.items(), columns=["run", "recipe"]))
    return every.merge(seeds, how="left")


def is_a_wait(table: pd.DataFrame, column: str) -> bool:
    """Whether it holds the step at which something happened, and is blank if that never did."""
    is_event = column == "step" and not {"dropped", "task"}.isdisjoint(table.columns)
    return is_event or str(column).endswith("_step")


def medians(seeds: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """A cell with a `missing` value has no median: those without one are seldom a random few."""
    values, limits = seeds.value.to_numpy(), seeds.censored_at.to_numpy()
    rows = []
    for key, cell in seeds.groupby(list(by), sort=False, dropna=False).indices.items():
        is_seen, is_censored = ~np.isnan(values[cell]), ~np.isnan(limits[cell])
        missing = int((~is_seen & ~is_censored).sum())
        found = [np.nan] * 3
        if not missing:
            estimate = survival.median(np.where(is_seen, values[cell], limits[cell]), is_seen)
            found = [estimate.value, estimate.low, estimate.high]
        names = key if isinstance(key, tuple) else (key,)
        rows.append([cell[0], *names, *found, len(cell), int(is_censored.sum()), missing])
    columns = [*by, "median", "low", "high", "seeds", "censored", "missing"]
    return pd.DataFrame([row[1:] for row in sorted(rows, key=lambda row: row[0])], columns=columns)


def require_one_row_each(table: pd.DataFrame, column: str, by: Sequence[str]) -> None:
    keys = ["run", *(name for name in by if name != "recipe")]
    repeated = table[table.duplicated(keys, keep=False)]
    if len(repeated):
        distinct = repeated.groupby(keys, dropna=False).nunique().max()
        varying = [str(name) for name in distinct.index[distinct > 1] if name != column]
        raise InputError(
            f"{repeated.run.iloc[0]} has several rows, and a seed counts only once. Add what tells "
            f"them apart to by= (they differ in: {', '.join(varying) or 'nothing else'}), or first "
            "pick one or take their mean."
        )
