"""Runs the Prefect server and the deployments."""
