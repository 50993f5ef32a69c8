"""Mechanisms, which turn true data into a release: one for each unit of privacy.

On the way to a private tree, no code after these reads a true weight.
"""
