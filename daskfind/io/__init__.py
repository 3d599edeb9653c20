"""Cubes and tables, read and written."""
