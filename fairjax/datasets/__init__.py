"""The benchmark data sets, ways to resample them, and the reading of users' data."""
