"""Plots and tables. Plots are plain matplotlib figures, made without pyplot or a display."""
