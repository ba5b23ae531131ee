"""Every change that we make to another library or to global state. Each is undone on leaving."""
