"""A package per stage, of plain functions with a thin Prefect task over them.

A `task.py` imports its stage only when there is work, so a no-op run loads no model library.
"""
