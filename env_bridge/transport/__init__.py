"""The ZeroMQ protocol between bridges, controllers and the server."""
