"""From a file to a DataFrame. Start at `reading`."""
