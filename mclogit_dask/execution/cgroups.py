"""The memory limit that Linux's control groups put on this process.

Dask reads only the topmost group, but SLURM, systemd and some containers limit a group further down.
"""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# For each type of file system, which is to say for versions 1 and 2 of control groups.
LIMIT_FILES = {"cgroup": ["memory.limit_in_bytes"], "cgroup2": ["memory.max", "memory.high"]}


def cgroup_memory_limit(process: Path = Path("/proc/self")) -> float:
    """The lowest limit in bytes on the process's group or any group above it; infinity if there is none."""
    limits = [_read(file).strip() for file in _limit_files(process)]
    return min((int(limit) for limit in limits if limit.isdigit()), default=math.inf)


def _limit_files(process: Path) -> Iterator[Path]:
    groups = _own_groups(process)
    for mount in _read(process / "mountinfo").splitlines():
        # The fields are described in proc_pid_mountinfo(5).
        place, _, source = mount.partition(" - ")
        _mount_id, _parent_id, _device, top_group, mount_point, *_options = place.split()
        file_system = source.split()[0]
        group = groups.get(file_system)
        if group is None or not group.is_relative_to(top_group):
            continue
        nested = group.relative_to(top_group)
        for folder in (nested, *nested.parents):
            yield from (Path(mount_point, folder, name) for name in LIMIT_FILES[file_system])


def _own_groups(process: Path) -> dict[str, PurePosixPath]:
    """The group that governs the process's memory, for each type of file system."""
    groups = {}
    for line in _read(process / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = PurePosixPath(group)
        elif "memory" in controllers.split(","):
            groups["cgroup"] = PurePosixPath(group)
    return groups


def _read(file: Path) -> str:
    """A file's text, or none: other systems have no such files, and a group need not have a limit."""
    try:
        return file.read_text(errors="surrogateescape")
    except OSError:
        return ""
