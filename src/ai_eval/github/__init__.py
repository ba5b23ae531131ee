"""The GitHub side of a run: where its baseline comes from, and where its report goes."""
