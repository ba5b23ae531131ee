"""Works out one view of a run (`view.py`), and draws it in each format."""
