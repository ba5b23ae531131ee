"""A promptfoo config as the data modules that pass and fail where it does."""
