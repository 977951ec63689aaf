"""Owns every persisted path and write, locally and on S3."""
