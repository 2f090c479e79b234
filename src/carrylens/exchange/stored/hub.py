"""Download the checkpoints and configs that a Hugging Face address stands for."""

import glob
import re
from pathlib import Path
from urllib.parse import unquote

from carrylens.exchange.stored.checkpoints import SUFFIXES, is_checkpoint_name
from carrylens.exchange.stored.configs import side_file_names
from carrylens.support.errors import InputError
from carrylens.support.torch_files import MAX_BYTES

MAX_DOWNLOAD = 4 * MAX_BYTES

_ADDRESS = re.compile(
    r"""hf:/+ (?:(?P<kind>models|datasets|spaces)/)?
    (?P<repo>[\w.-]+/[\w.-]+)
    (?:@(?P<revision>refs/(?:pr|convert|heads|tags)/[^/]+ | [^/]+))?  # other slashes are %2F
    (?:/+(?P<within>.*?))? /*""",
    re.IGNORECASE | re.VERBOSE,
)


def is_hub_address(source: str) -> bool:
    return source.lower().startswith("hf:/")  # a Path keeps only one of the two slashes


def download(address: str) -> Path:
    """`hf://owner/repo`, perhaps with `@revision`, and a file or folder within it."""
    match = _ADDRESS.fullmatch(address)
    if not match or ".." in (match["within"] or "").split("/"):
        raise InputError(f"{address} is not of the form hf://owner/repo[@revision][/path]")
    if (match["kind"] or "models").lower() != "models":
        raise InputError(f"{address} is one of the hub's {match['kind']}; only models are read")
    repo, within = match["repo"], Path(match["within"] or "")
    revision = unquote(match["revision"]) if match["revision"] else None
    try:
        from huggingface_hub import HfApi, snapshot_download
    except ImportError:
        raise InputError("hf:// needs the hub extra: pip install '.[hub]'") from None
    try:
        # The listing comes first, so that nothing is fetched from a repository that is too large.
        listing = HfApi().model_info(repo, revision=revision, files_metadata=True)
        sizes = {file.rfilename: file.size or 0 for file in listing.siblings or ()}
        patterns = [glob.escape(name) for name in _files_to_fetch(address, sizes, within)]
        folder = snapshot_download(repo, revision=listing.sha, allow_patterns=patterns)
    except InputError:
        raise
    except Exception as error:  # the hub's errors have no common base across its versions
        raise InputError(f"cannot download {address}: {error}") from error
    return Path(folder) / within


def _files_to_fetch(address: str, sizes: dict[str, int], within: Path) -> list[str]:
    names = [name for name in sizes if _is_wanted(Path(name), within)]
    if not any(is_checkpoint_name(Path(name)) for name in names):
        raise InputError(f"{address} holds no {', '.join(SUFFIXES)} file")
    total = sum(sizes[name] for name in names)
    if total > MAX_DOWNLOAD:
        raise InputError(
            f"{address} is {total >> 20:,} MiB; the limit is {MAX_DOWNLOAD >> 20:,} MiB. "
            "Name one file in it."
        )
    return names


def _is_wanted(file: Path, asked: Path) -> bool:
    if asked.suffix.lower() in SUFFIXES:
        return file == asked or file in map(asked.with_name, side_file_names(asked))
    return file.is_relative_to(asked) and (is_checkpoint_name(file) or file.suffix == ".json")
