"""Arrays in, arrays out: statistics, structured solves and correlation."""
