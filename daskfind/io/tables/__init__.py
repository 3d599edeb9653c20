"""Tables in the formats that astronomers keep them in, and the sky positions that they hold.

A table's equatorial frame travels in its `meta`, as the FITS keywords RADESYS and EQUINOX.
"""

from daskfind.io.tables.positions import read_positions
from daskfind.io.tables.read import read_table
from daskfind.io.tables.write import write_table

__all__ = ["read_positions", "read_table", "write_table"]
