"""Every change that we make to another library or to global state.

List a new one in docs/internals/architecture.md.
"""
