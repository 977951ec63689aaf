"""Writes tables as Parquet, CSV or Excel."""
