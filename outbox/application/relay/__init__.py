"""The relay. A message passes through the scanner, its destination's lane and the settler, in that order."""
