"""`cairn marlo`."""

from env_bridge.tools.marlo_missions import list_marlo_missions, render_marlo_xml


def run(name: str | None = None, /) -> None:
    """Print the XML of a mission that comes with MarLO, as in `cairn marlo CliffWalking > cliff.xml`.

    Args:
        name: The mission, such as CliffWalking or MarLo-CliffWalking-v0. Omit it to list all missions.
    """
    print("\n".join(list_marlo_missions()) if name is None else render_marlo_xml(name))
