"""One search as independent jobs that share only a folder. Each tile does its share of the search's own tasks."""

from daskfind.tiles.plan import Tiles

__all__ = ["Tiles"]
