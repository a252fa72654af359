"""Correlation filters from samples: one small system at each frequency."""
