"""Constants of physics and statistics."""

import math

LIGHT_KMS = 299_792.458
HI_HZ = 1_420_405_751.768
FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
MAD_TO_STD = 1.482602218505602
"""A Gaussian's σ over its median absolute deviation."""
