"""The one reading of what is sent to a model and what it sends back, whichever provider or client is used.

`reply.py` and `request.py` hold the plain forms, and `formats.py` the table of wire formats that are read
into them. Nothing here does I/O or imports a provider's SDK.
"""
