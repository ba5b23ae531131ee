"""The SQLite database of a project: its runs, and the dashboard's suites, endpoints and votes."""
