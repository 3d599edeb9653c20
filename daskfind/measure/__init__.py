"""From a mask and a cube to the catalogue, and to the maps and spectra of its sources."""

from daskfind.measure.calibration import Calibration
from daskfind.measure.catalogue import measure, tabulate
from daskfind.measure.columns import COLUMNS, FLAGS, Flag
from daskfind.measure.pictures import Cubelet, Imager, Maps, Spectrum

__all__ = ["COLUMNS", "FLAGS", "Calibration", "Cubelet", "Flag", "Imager", "Maps", "Spectrum", "measure", "tabulate"]
