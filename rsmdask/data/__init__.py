"""From files, arrays or a seed to a data set."""
