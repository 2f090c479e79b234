"""Which checkpoint files a file, a folder or a Hugging Face address stands for."""

import re
import warnings
from pathlib import Path

from carrylens.errors import InputError, InputWarning
from carrylens.exchange.checkpoints import SUFFIXES, sidecar_names
from carrylens.runs.run import MANIFEST
from carrylens.runs.torch_files import MAX_BYTES

MAX_CHECKPOINTS = 1000
MAX_DOWNLOAD = 4 * MAX_BYTES


def checkpoint_files(source: str) -> dict[int, Path]:
    """By training step, in order. A lone file counts as step 0."""
    path = _download(source) if re.match(r"hf:/", source, re.IGNORECASE) else Path(source)
    if not path.is_dir():
        return {0: path}
    if (path / MANIFEST).exists():
        raise InputError(f"{path} is a run already; give it to any command as it is")
    inside = [*path.glob("*"), *path.glob("*/*")]
    files = sorted(f for f in inside if _is_checkpoint(f.relative_to(path)) and f.is_file())
    if not files:
        raise InputError(f"{source} holds no {', '.join(SUFFIXES)} file")
    if len(files) > MAX_CHECKPOINTS:
        raise InputError(
            f"{source} holds {len(files):,} checkpoints; the limit is {MAX_CHECKPOINTS:,}"
        )
    if len({file.with_suffix("") for file in files}) == 1:  # one model, perhaps saved two ways
        return {0: files[-1]}
    return _by_step(
        source, {file: file.relative_to(path).with_suffix("").as_posix() for file in files}
    )


def _is_checkpoint(name: Path) -> bool:
    hidden = any(part.startswith(".") for part in name.parts)
    beside_weights = re.match(r"optim|scheduler|scaler|rng_state|training_args", name.name)
    return name.suffix.lower() in SUFFIXES and not hidden and not beside_weights


def _by_step(source: str, names: dict[Path, str]) -> dict[int, Path]:
    """The step is the number after "step" or "iter", or else the one number that differs."""
    numbers = {}
    for file, name in names.items():
        name = re.sub(r"([0-9]+(?:\.[0-9]+)?)k(?![a-z])", _thousands, name.lower())
        found = re.findall(r"(?:step|iter)[a-z]*[-_= ]?([0-9]+)", name)
        if found := found or re.findall(r"[0-9]+", re.sub(r"seed[-_= ]?[0-9]+", "", name)):
            numbers[file] = [int(number) for number in found]
    # Counted from the end, so that "run2_final" among "run2_100" and "run2_200" is caught below.
    columns = zip(*(found[::-1] for found in numbers.values()), strict=False)
    varying = [steps for steps in columns if len(set(steps)) > 1]
    uneven = len({len(found) for found in numbers.values()}) > 1
    if uneven or len(varying) != 1 or len(set(varying[0])) < len(numbers):
        raise InputError(
            f"cannot tell the training step of each checkpoint in {source} from names such as "
            f"{', '.join(list(names.values())[:3])}. Name them like step_100.pth, or "
            "import one file."
        )
    if unnumbered := [name for file, name in names.items() if file not in numbers]:
        warnings.warn(
            f"left out, having no step in their names: {', '.join(unnumbered)}",
            InputWarning,
            2,
        )
    return dict(sorted(zip(varying[0], numbers, strict=True)))


def _thousands(match: re.Match[str]) -> str:
    return str(round(1000 * float(match[1])))


def _download(address: str) -> Path:
    """`hf://owner/repo`, perhaps with `@revision`, and a file or folder within it."""
    match = re.fullmatch(r"(?i)hf:/+([\w.-]+/[\w.-]+)(?:@([\w.-]+))?/*(.*?)/*", address)
    if not match or ".." in match[3].split("/"):
        raise InputError(f"{address} is not of the form hf://owner/repo or hf://owner/repo/file")
    repo, revision, within = match.groups()
    try:
        from huggingface_hub import HfApi
    except ImportError:
        raise InputError("hf:// needs the hub extra: pip install '.[hub]'") from None
    try:
        hub = HfApi()
        listed = hub.model_info(repo, revision=revision, files_metadata=True)
        sizes = {file.rfilename: file.size or 0 for file in listed.siblings or ()}
        wanted = [name for name in sizes if _wanted(name, within)]
        if not any(_is_checkpoint(Path(name)) for name in wanted):
            raise InputError(f"{address} holds no {', '.join(SUFFIXES)} file")
        if (total := sum(sizes[name] for name in wanted)) > MAX_DOWNLOAD:
            raise InputError(
                f"{address} is {total >> 20:,} MiB; the limit is {MAX_DOWNLOAD >> 20:,} MiB. "
                "Name one file in it."
            )
        last = [hub.hf_hub_download(repo, name, revision=listed.sha) for name in wanted][-1]
    except InputError:
        raise
    except Exception as error:  # the hub's errors have no common base across its versions
        raise InputError(f"cannot download {address}: {error}") from error
    return Path(last).parents[wanted[-1].count("/")] / within


def _wanted(name: str, within: str) -> bool:
    file, asked = Path(name), Path(within)
    if asked.suffix.lower() in SUFFIXES:
        return file == asked or file in map(asked.with_name, sidecar_names(asked))
    return file.is_relative_to(asked) and (_is_checkpoint(file) or file.suffix == ".json")
