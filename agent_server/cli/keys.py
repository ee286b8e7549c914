"""`cairn keys`."""

from pathlib import Path

from env_bridge.transport.keys import create_keys


def run(directory: Path, /) -> None:
    """Generate the CURVE keys that authenticate other machines or accounts. Existing keys are kept.

    Args:
        directory: The output directory. Pass it to the server as --keys.
    """
    new_roles = create_keys(directory)
    print(
        f"Made keys for {', '.join(new_roles)} in {directory}."
        if new_roles
        else f"{directory} already has its keys."
    )
    print("A bridge needs copies of server.key and bridge.key_secret.")
    print("`cairn policy` needs copies of server.key and control.key_secret.")
