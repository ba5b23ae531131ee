"""A subject is what a suite tests. Each kind has one file here and one entry in `registry.py`."""
