"""A web page for running and finished runs. It runs in a separate process, as a client of the server."""
