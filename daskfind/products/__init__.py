"""The files of a run: the catalogue, masks, maps and cubelets, under SoFiA 2's names."""

from daskfind.products.registry import product_paths, write_products

__all__ = ["product_paths", "write_products"]
