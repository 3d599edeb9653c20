"""Cross-identification with a probability pattern, after Derriere, Ott & Gastaud (2003).

    sources, reference -> surroundings (search, density) -> candidates
                       -> learning (pattern, priors, bayes) -> duplicates -> joint -> exclusive -> choice -> result

Offsets and radii are in arcseconds, positions in ICRS degrees, and velocities are cz in km/s.
"""

from daskfind.crossmatch.matching import match
from daskfind.crossmatch.result import Match
from daskfind.crossmatch.several import JointMatch

__all__ = ["JointMatch", "Match", "match"]
