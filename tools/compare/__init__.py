"""`make compare`: the asv suite on the working tree and on a commit, in one environment."""
