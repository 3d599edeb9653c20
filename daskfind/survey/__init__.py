"""From a search to a survey: completeness, photometry at known positions, stacking, and combining fields."""
