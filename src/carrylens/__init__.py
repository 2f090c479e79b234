"""Train small transformers on addition and test how they carry. See `carrylens.api`."""

from typing import TYPE_CHECKING

from carrylens import api

if TYPE_CHECKING:
    from carrylens.api import *  # noqa: F403

    __version__: str
else:
    __all__ = api.__all__

    def __getattr__(name):
        if name == "__version__":
            from importlib.metadata import version

            return version("carrylens")
        if name in api.__all__:
            return getattr(api, name)
        raise AttributeError(f"module 'carrylens' has no attribute {name!r}")

    def __dir__():
        return api.__all__
