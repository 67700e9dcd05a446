"""One file a model. A config's `model` names the file, whose `MODEL` is the class."""

from importlib import import_module
from pkgutil import iter_modules

from geocnn.errors import InputError
from geocnn.models.base import Model


def model_class(name: str) -> type[Model]:
    known = sorted(module.name for module in iter_modules(__path__) if not module.ispkg and module.name != "base")
    if name not in known:
        raise InputError(f"model: {name!r} is not one of {', '.join(known)}")
    return import_module(f"{__name__}.{name}").MODEL
