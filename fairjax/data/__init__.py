"""Readers for users' files, benchmark data sets, and synthetic graphs."""
