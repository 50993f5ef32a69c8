"""Mechanisms, which turn true weights into a release. No other code reads those."""
