"""Vetting: a user's decisions about places in the cube, applied in every search."""

from daskfind.edits.file import Edit, read_edits

__all__ = ["Edit", "read_edits"]
