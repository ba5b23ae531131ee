"""The dashboard and its JSON API: a thin layer over the store, the runner and the report.

`app.py` puts the server together, `api.py` has the JSON routes, and `pages.py` the pages. A dataclass that a
route returns is part of the released API, so its name and fields must stay as they are.
"""
