"""The report for an operator. Start at `reporting`."""
