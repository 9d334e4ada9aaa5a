"""What every array function does around its own work."""

import functools
from collections.abc import Callable
from sys import modules
from typing import Any, TypeVar, cast

from .._errors import ERRORS, add_name
from .._libraries import COMPILER, in_compiled_code, is_compiling, never_traced
from .._tilefill_native import count_lazily, functions

Function = TypeVar("Function", bound=Callable[..., Any])


def public(function: Function, *, name: str = "", is_traceable: bool = False) -> Function:
    """Tries the native route, if the function has one, starts the message of every error with the
    function's name, and keeps compilers out."""
    name = name or function.__qualname__.partition(".__")[0]  # a special method takes its class's
    compiled = (in_compiled_code if is_traceable else never_traced)(function)
    natively = functions.get(name)

    def call(*arguments: Any, **options: Any) -> Any:
        try:
            if COMPILER in modules and is_compiling():  # the first test spares a call
                return compiled(*arguments, **options)
            result = natively and natively(arguments, options)
            return function(*arguments, **options) if result is None else result
        except ERRORS as error:
            add_name(error, name)
            raise

    # Compilers count graphs, and profilers time, by code object. So each function gets its own.
    call.__code__ = call.__code__.replace(co_name=name, co_qualname=name)
    count_lazily(modules, function, *call.__closure__ or ())  # which every thread's calls use
    return cast(Function, functools.wraps(function)(call))


def public_as(name: str) -> Callable[[Function], Function]:
    return lambda function: public(function, name=name)


def traceable(function: Function) -> Function:
    """As `public`, for a function that returns arrays, and so can be part of a graph."""
    return public(function, is_traceable=True)
