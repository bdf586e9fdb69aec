"""Building, saving and loading chains, and the shipped weights."""
