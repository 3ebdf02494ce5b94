"""A plain description of a package's public names, which can be pinned in a file."""

import dataclasses
import importlib
import inspect

MODULES = ["", ".information", ".certify", ".ratios", ".results", ".plotting"]


def arguments(function):
    """Each argument as in a signature; a default that is not a plain constant shows as `...`."""
    described = []
    for argument in inspect.signature(function).parameters.values():
        if argument.kind is argument.KEYWORD_ONLY and "*" not in described:
            described.append("*")
        default = argument.default
        if default is argument.empty:
            described.append(argument.name)
        else:
            is_plain = isinstance(default, int | float | str | None)
            described.append(f"{argument.name}={repr(default) if is_plain else '...'}")
    return [argument for argument in described if argument != "self"]


def members(kind):
    """The public attributes of a class: None for data, the arguments for a method."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    declared = {name for base in kind.__mro__ for name in vars(base).get("__annotations__", ())}
    names = {*dir(kind), *declared, *(field.name for field in fields)} - {*dir(Exception)}
    found = {name: getattr(kind, name, None) for name in sorted(names) if name[0] != "_"}
    return {name: arguments(one) if callable(one) else None for name, one in found.items()}


def describe(package):
    """Map each public path to its arguments, or to None for data and for a type not to be built."""
    described = {}
    for suffix in MODULES:
        module = importlib.import_module(package + suffix)
        for name in sorted(module.__all__):
            path, value = f"{suffix}.{name}"[1:], getattr(module, name)
            is_returned = suffix == ".results" or name.endswith(("Error", "Provider", "Report"))
            described[path] = arguments(value) if callable(value) and not is_returned else None
            if inspect.isclass(value):
                described |= {f"{path}.{key}": entry for key, entry in members(value).items()}
    return described
