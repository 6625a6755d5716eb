"""A generator of any series: of any features, units and lengths, with or without labels."""
