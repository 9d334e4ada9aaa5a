"""One module or folder for each array library. Only this file and `lookup` name them.

What is listed here must be answered before any array has been seen, so it imports no library.
"""

from .torch import COMPILER, in_compiled_code, in_loader_worker, is_compiling, never_traced

__all__ = ["COMPILER", "in_compiled_code", "in_loader_worker", "is_compiling", "never_traced"]
