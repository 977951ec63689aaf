"""Orchestration: the Prefect flows, their server, the Python API and the command line."""
