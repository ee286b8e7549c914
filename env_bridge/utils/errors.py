"""The exception for invalid user input."""


class InputError(ValueError):
    """Bad input. The command line prints the message and exits 2, with no traceback."""


def format_location(source: str, line: int | None, message: str) -> str:
    return f"{source}:{line}: {message}" if line else f"{source}: {message}"
