"""Parallelism, progress logging and the task decorator."""
