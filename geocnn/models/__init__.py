"""One module a model. A config's `model` names the module, whose `MODEL` is the class."""

from importlib import import_module
from pkgutil import iter_modules

from geocnn.errors import InputError
from geocnn.models.base import Model

SHARED = ("base", "layers", "network")  # modules here that are no model


def model_class(name: str) -> type[Model]:
    """The class that a config's `model` names."""
    known = sorted(module.name for module in iter_modules(__path__) if module.name not in SHARED)
    if name not in known:
        raise InputError(f"model: {name!r} is not one of {', '.join(known)}")
    return import_module(f"{__name__}.{name}").MODEL
