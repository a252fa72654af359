"""Both papers' experiments on public data. `python -m experiments` reruns them all and redraws the plots."""
