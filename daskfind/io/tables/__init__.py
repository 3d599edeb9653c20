"""Tables in the formats that astronomers keep them in, and the sky positions and velocities that they hold.

    table = as_table(path)
    ra, dec = position_columns(table).icrs(table)
    redshifts = column.redshifts(table) if (column := velocity_column(table)) else None

A table's equatorial frame travels in its `meta`, as the FITS keywords RADESYS and EQUINOX.
"""

from daskfind.io.tables.positions import position_columns, read_positions
from daskfind.io.tables.read import as_table, read_table
from daskfind.io.tables.velocities import velocity_column
from daskfind.io.tables.write import write_table

__all__ = ["as_table", "position_columns", "read_positions", "read_table", "velocity_column", "write_table"]
