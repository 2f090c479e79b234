"""Train small transformers on addition and test how they carry. See `carrylens.api`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from carrylens.api import *  # noqa: F403

    __version__: str
else:
    # PyTorch takes seconds to import, which `carrylens --help` should not have to wait for.
    def __getattr__(name):
        if name == "__version__":
            return import_module("importlib.metadata").version("carrylens")
        if name == "__all__" or not (name.startswith("_") or _is_part(name)):
            api = import_module("carrylens.api")
            if name == "__all__" or name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module 'carrylens' has no attribute {name!r}")

    def _is_part(name):
        return import_module("importlib.util").find_spec(f"carrylens.{name}") is not None

    def __dir__():
        return import_module("carrylens.api").__all__
