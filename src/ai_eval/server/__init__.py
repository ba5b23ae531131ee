"""The dashboard and its API: a thin layer over the store, the pipeline and the report."""
