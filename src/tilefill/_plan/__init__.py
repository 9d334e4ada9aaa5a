"""From shapes to plans, and from plans and strides to loops. Nothing here reads an array."""

from .maps import Axis, Map, Plan, Shape

__all__ = ["Axis", "Map", "Plan", "Shape"]
