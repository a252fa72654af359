"""The asv suite, and the side-by-side tables that `make bench` prints."""
