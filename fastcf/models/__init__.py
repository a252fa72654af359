"""Detectors, landmark localisers and patch classifiers."""
