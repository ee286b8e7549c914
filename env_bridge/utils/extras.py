"""Error messages for an optional dependency that is not installed."""

import json
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager

from env_bridge.utils.errors import InputError

DISTRIBUTION = "cairn-rl"
# The newest Python for which an extra's libraries have builds. pyproject.toml leaves them out on later ones.
NEWEST_PYTHON = {"cluster": (3, 14)}


@contextmanager
def require_extra_imports(extra: str) -> Iterator[None]:
    """Wraps the imports that an extra of pyproject.toml provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        if sys.version_info[:2] > (newest := NEWEST_PYTHON.get(extra, sys.version_info[:2])):
            raise InputError(
                f"the {extra} extra needs {error.name}, which has no build for Python "
                f"{sysconfig.get_python_version()}; install Cairn on Python {newest[0]}.{newest[1]}"
            ) from None
        raise InputError(f"{error.name} is not installed. Run: {format_install_command(extra)}") from None


def format_install_command(extra: str) -> str:
    """Cairn is on no index, so the command uses the origin that pip recorded in direct_url.json."""
    from importlib.metadata import distributions
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    records = (distribution.read_text("direct_url.json") for distribution in distributions(name=DISTRIBUTION))
    record = next(filter(None, records), None)
    if record is None:
        return f'pip install ".[{extra}]"'
    origin = json.loads(record)
    url = origin["url"]
    if origin.get("dir_info", {}).get("editable"):
        return f'pip install -e "{url2pathname(urlsplit(url).path)}[{extra}]"'
    if vcs_info := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # older versions of pip require a host here
        url = f"{vcs_info['vcs']}+{url}@{vcs_info['commit_id']}"
    return f'pip install "{DISTRIBUTION}[{extra}] @ {url}"'
