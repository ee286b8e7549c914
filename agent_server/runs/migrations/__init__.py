"""Upgrades a stored file's contents to the current format, in memory. The file itself never changes."""

from collections.abc import Sequence

from agent_server.core.types import Arrays
from agent_server.runs.migrations import v1_learner, v1_weights
from agent_server.runs.migrations.migration import Header, Migration

FORMAT_VERSION = 2

# By the format version that they read, in the order of application.
MIGRATIONS: dict[int, Sequence[Migration]] = {
    1: (*v1_weights.MIGRATIONS, *v1_learner.MIGRATIONS),
}


def apply_migrations(
    header: Header, arrays: Arrays | None, target_version: int, agent_name: str
) -> tuple[Header, Arrays | None]:
    """`agent_name` is for a file whose header has no `subject`."""
    kind = header["kind"]
    if "subject" in header:
        agent_name = header["subject"]["agent"]
    for version in range(header["format"], target_version):
        for migration in MIGRATIONS.get(version, ()):
            if migration.kind != kind:
                continue
            if arrays is not None:
                arrays = migration.convert_arrays(arrays, header, agent_name)
            header = migration.convert_header(header, agent_name)
    return header, arrays
