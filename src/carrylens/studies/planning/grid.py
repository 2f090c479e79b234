"""A study described in a TOML file."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from pydantic import StrictInt, TypeAdapter, ValidationError

from carrylens.runs.recipe import setting_name
from carrylens.support.errors import InputError
from carrylens.support.files import require_file

MAX_BYTES = 2**20


@dataclass(frozen=True)
class Grid:
    preset: str | Sequence[str] = ()
    seeds: StrictInt | list[StrictInt] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # the same in every run
    grid: Mapping[str, Any] = field(default_factory=dict)  # lists; every combination is run
    start: str | Sequence[str] | None = None  # runs or studies to fork


def read_grid(path: Path) -> Grid:
    require_file(path, MAX_BYTES)
    try:
        document = _tidy(tomllib.loads(path.read_text("utf-8-sig")), path)
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
    unknown = sorted(document.keys() - {known.name for known in fields(Grid)})
    if unknown:
        raise InputError(
            f"{path}: {unknown[0]!r} is not preset, seeds or start; settings "
            "go under [settings] or [grid]"
        )
    try:
        return TypeAdapter(Grid).validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {first['loc'][0]} cannot be {first['input']!r}") from None


def _tidy(table: dict[str, Any], path: Path) -> dict[str, Any]:
    tidy = {setting_name(k): _tidy(v, path) if isinstance(v, dict) else v for k, v in table.items()}
    if len(tidy) < len(table):
        raise InputError(f"{path} spells one name in two ways among {', '.join(table)}")
    return tidy
