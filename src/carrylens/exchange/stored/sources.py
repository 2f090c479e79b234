"""Which checkpoint files a file or a folder stands for, and the training step of each."""

import re
import warnings
from collections.abc import Collection
from pathlib import Path

from carrylens.exchange.stored.checkpoints import SUFFIXES, is_checkpoint_name
from carrylens.runs.run import MANIFEST
from carrylens.support.errors import InputError, InputWarning

MAX_CHECKPOINTS = 1000

_STEP = re.compile(r"(?:step|iter)[a-z]*[-_= ]?([0-9]+)")
# A number after one of these words tells runs apart, and is no step.
_RUN_LABELS = ("seed", "s", "sd", "run", "trial", "rep", "replica", "fold", "exp")
# So is one after these, unless the name has a step too: then `lr` or `l` may be a logged value.
_SETTING_LABELS = (
    *("v", "version", "rank", "shard", "part", "lr", "wd", "bs"),
    *("d", "digits", "l", "layers", "h", "heads"),
)


def checkpoint_files(path: Path) -> dict[int, Path]:
    """By training step, in order. A lone file counts as step 0."""
    if not path.is_dir():
        return {0: path}
    if (path / MANIFEST).exists():
        raise InputError(f"{path} is a run already; give it to any command as it is")
    inside = [*path.glob("*"), *path.glob("*/*")]
    files = sorted(f for f in inside if is_checkpoint_name(f.relative_to(path)) and f.is_file())
    if not files:
        raise InputError(f"{path} holds no {', '.join(SUFFIXES)} file")
    if len(files) > MAX_CHECKPOINTS:
        raise InputError(
            f"{path} holds {len(files):,} checkpoints; the limit is {MAX_CHECKPOINTS:,}"
        )
    names = {file: file.relative_to(path).with_suffix("").as_posix() for file in files}
    if len(set(names.values())) == 1:  # one model, perhaps saved two ways
        return {0: files[-1]}
    _require_one_run(path, names.values())
    return _by_step(path, names)


def _require_one_run(folder: Path, names: Collection[str]) -> None:
    if any(re.search(r"[0-9]+-of-[0-9]+", name) for name in names):
        raise InputError(f"{folder} holds one model in shards; save its weights as one file")
    labels: tuple[str, ...] = _RUN_LABELS
    if not any(_STEP.search(name.lower()) for name in names):
        labels += _SETTING_LABELS
    for label in labels:
        examples = {}  # a name for each number that follows the label
        for name in names:
            match = re.search(rf"(?<![a-z]){label}[-_= ]?([0-9][0-9.]*)", name.lower())
            if match:
                examples[match[1]] = name
        if len(examples) > 1:
            first, second, *_ = examples.values()
            raise InputError(
                f"cannot tell that {first} and {second} in {folder} are steps of one run: the "
                f"number after '{label}' looks like a seed or a setting. Import each model by "
                "itself, or name the steps of one run like step_100.pth."
            )


def _by_step(folder: Path, names: dict[Path, str]) -> dict[int, Path]:
    """The step is the number after "step" or "iter", or else the one number that differs."""
    numbers = {file: _numbers_in(name) for file, name in names.items()}
    numbered = [file for file in names if numbers[file]]
    steps = _varying_number([numbers[file] for file in numbered])
    if steps is None:
        raise InputError(
            f"cannot tell the training step of each checkpoint in {folder} from names such as "
            f"{', '.join(list(names.values())[:3])}. Name them like step_100.pth, or "
            "import one file."
        )
    unnumbered = [name for file, name in names.items() if not numbers[file]]
    if unnumbered:
        message = f"left out, having no step in their names: {', '.join(unnumbered)}"
        warnings.warn(message, InputWarning, stacklevel=2)
    return dict(sorted(zip(steps, numbered, strict=True)))


def _numbers_in(name: str) -> list[int]:
    """The numbers in a name that could be its step."""
    name = re.sub(r"([0-9]+(?:\.[0-9]+)?)k(?![a-z])", _thousands, name.lower())
    found = _STEP.findall(name)
    if not found:
        found = re.findall(r"[0-9]+", re.sub(r"seed[-_= ]?[0-9]+", "", name))
    return [int(number) for number in found]


def _thousands(match: re.Match[str]) -> str:
    return str(round(1000 * float(match[1])))


def _varying_number(rows: list[list[int]]) -> tuple[int, ...] | None:
    """The only column in which the rows differ, if no two rows agree in it."""
    if len({len(row) for row in rows}) > 1:  # as "run2_final" among "run2_100" and "run2_200"
        return None
    varying = [column for column in zip(*rows, strict=True) if len(set(column)) > 1]
    if len(varying) == 1 and len(set(varying[0])) == len(rows):
        return varying[0]
    return None
