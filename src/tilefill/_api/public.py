"""What every array function does around its own work."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .._errors import ERRORS, add_name
from .._libraries import is_compiling, never_traced

Function = TypeVar("Function", bound=Callable[..., Any])


def public(function: Function, *, is_traceable: bool = False) -> Function:
    """Starts the message of every error with the function's name, and keeps compilers out."""
    name = function.__qualname__.partition(".__")[0]  # a special method takes its class's
    untraced = never_traced(function)

    def call(*arguments: Any, **options: Any) -> Any:
        try:
            if is_traceable or not is_compiling():
                return function(*arguments, **options)
            return untraced(*arguments, **options)
        except ERRORS as error:
            add_name(error, name)
            raise

    # Compilers count graphs, and profilers time, by code object. So each function gets its own.
    call.__code__ = call.__code__.replace(co_name=name, co_qualname=name)
    return cast(Function, functools.wraps(function)(call))


def traceable(function: Function) -> Function:
    """As `public`, for a function that takes its own steps on NumPy arrays `never_traced`."""
    return public(function, is_traceable=True)
