"""Runs the compose file's services without Docker: the same commands, each in its own namespaces.

Each service has a network namespace, and a mount namespace for its volumes and its /etc/hosts. The
namespaces are anonymous and held by child processes that exit with this one, so nothing is left behind.
"""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

ROOT = Path(__file__).parent.parent
VOLUME_PARENT = "/srv"
KEY_FLAGS = ("--keys", "/srv/keys")


def read_compose_config(*variants: str, **variables: str) -> dict:
    """The compose file and some of its variants in docker/, as Compose resolves them."""
    files = [ROOT / "docker-compose.yml", *(ROOT / "docker" / f"{variant}.yml" for variant in variants)]
    command = ["docker-compose", "--env-file", os.devnull, *(f"--file={file}" for file in files)]
    environment = {"PATH": os.environ["PATH"], **variables}
    return json.loads(subprocess.check_output([*command, "config", "--format", "json"], env=environment))


def find_missing_prerequisite() -> str | None:
    for tool in ("docker-compose", "ip", "unshare", "nsenter", "setpriv"):
        if shutil.which(tool) is None:
            return f"{tool} is not on PATH"
    probe_command = shlex.split("unshare --net --mount ip link add one type veth peer name two")
    if subprocess.run(probe_command, capture_output=True).returncode:
        return "creating network namespaces requires root"
    return None


def wait_until[T](description: str, condition: Callable[[], T], timeout_seconds: float) -> T:
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout_seconds:g} s waiting for {description}")
        time.sleep(1)
    return result


class ComposeStack:
    """`bin_directories` maps each Dockerfile to the `bin` directory that replaces its image."""

    def __init__(self, config: dict, directory: Path, bin_directories: dict[str, Path]) -> None:
        self.services, self.directory, self._bin_directories = config["services"], directory, bin_directories
        self.processes: dict[str, subprocess.Popen] = {}
        self._cleanup = contextlib.ExitStack()
        self._namespace_pids: dict[str, int] = {}

    def __enter__(self) -> Self:
        with self._cleanup:
            self._namespace_pids = {name: self._create_namespace() for name in self.services}
            addresses = self._create_networks()
            for name in self.services:
                self._mount_files(name, addresses)
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._cleanup:
            for name in reversed(self.processes):
                self.stop_service(name)

    def start_services(self, name: str | None = None) -> None:
        """As `docker compose up` does: each service starts once its `depends_on` conditions hold."""
        for service in [name] if name else self.services:
            for dependency, options in self.services[service].get("depends_on", {}).items():
                self.start_services(dependency)
                self.wait_for_condition(dependency, options["condition"])
            if service not in self.processes:
                with (self.directory / f"{service}.log").open("ab") as log:
                    command = self._wrap_command(service, self.services[service]["command"])
                    self.processes[service] = subprocess.Popen(command, stdout=log, stderr=log)

    def stop_service(self, name: str) -> int:
        """As `docker compose stop` does. Returns the exit code."""
        process = self.processes[name]
        process.terminate()
        try:
            return process.wait(120)
        finally:
            process.kill()

    def restart_service(self, name: str) -> int:
        exit_code = self.stop_service(name)
        del self.processes[name]
        self.start_services(name)
        return exit_code

    def run_command(self, name: str, *command: str) -> subprocess.CompletedProcess[str]:
        """As `docker compose exec` does."""
        return subprocess.run(
            self._wrap_command(name, list(command)), capture_output=True, text=True, timeout=300
        )

    def get_status(self) -> dict:
        """The output of `cairn status --json`, once the server replies."""
        command = ("cairn", "status", "--json", *KEY_FLAGS)
        return json.loads(wait_until("the server", lambda: self.run_command("server", *command).stdout, 300))

    def read_logs(self) -> str:
        return "\n".join(f"--- {log.stem}\n{log.read_text()[-3000:]}" for log in self.directory.glob("*.log"))

    def wait_for_condition(self, name: str, condition: str) -> None:
        def is_satisfied() -> bool:
            exit_code = self.processes[name].poll()
            if condition == "service_completed_successfully" and not exit_code:
                return exit_code == 0
            if exit_code is not None:
                raise RuntimeError(f"{name} exited with {exit_code}\n{self.read_logs()}")
            return self.run_command(name, *self.services[name]["healthcheck"]["test"][1:]).returncode == 0

        wait_until(f"{name}: {condition}", is_satisfied, 900)

    def _create_namespace(self) -> int:
        command = ["unshare", "--net", "--mount", "sh", "-c", "ip link set lo up && echo && exec cat"]
        process = self._cleanup.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        if not process.stdout or not process.stdout.readline():
            raise RuntimeError("cannot create a namespace")
        return process.pid

    def _create_networks(self) -> dict[str, dict[str, str]]:
        """Create a Linux bridge for each network. Returns the IP addresses by network and service."""
        bridge_pid = self._create_namespace()
        addresses: dict[str, dict[str, str]] = {}
        for host_index, (name, service) in enumerate(self.services.items(), 2):
            for network in service.get("networks", {}):
                if network not in addresses:
                    _run_in_namespace(bridge_pid, f"ip link add name {network} up type bridge")
                members = addresses.setdefault(network, {})
                subnet = list(addresses).index(network)
                members[name] = f"10.77.{subnet}.{host_index}"
                veth_arguments = (
                    f"name port{subnet}-{host_index} up master {network} type veth peer name net{subnet}"
                )
                _run_in_namespace(
                    bridge_pid, f"ip link add {veth_arguments} netns {self._namespace_pids[name]}"
                )
                _run_in_namespace(
                    self._namespace_pids[name], f"ip address add {members[name]}/24 dev net{subnet}"
                )
                _run_in_namespace(self._namespace_pids[name], f"ip link set net{subnet} up")
        return addresses

    def _mount_files(self, name: str, addresses: dict[str, dict[str, str]]) -> None:
        namespace_pid, hosts_file = self._namespace_pids[name], self.directory / f"{name}.hosts"
        host_entries = [
            f"{ip} {peer}"
            for members in addresses.values()
            if name in members
            for peer, ip in members.items()
        ]
        hosts_file.write_text("\n".join(["127.0.0.1 localhost", *host_entries, ""]))
        _run_in_namespace(namespace_pid, f"mount --bind {shlex.quote(str(hosts_file))} /etc/hosts")
        _run_in_namespace(namespace_pid, f"mount -t tmpfs none {VOLUME_PARENT}")
        for volume in self.services[name].get("volumes", []):
            source, target = self.directory / "volumes" / volume["source"], volume["target"]
            if not target.startswith(f"{VOLUME_PARENT}/"):
                raise ValueError(f"a volume target must be under {VOLUME_PARENT}, got {target}")
            source.mkdir(parents=True, exist_ok=True)
            access = "ro" if volume.get("read_only") else "rw"
            _run_in_namespace(namespace_pid, f"mkdir {target}")
            _run_in_namespace(namespace_pid, f"mount -o bind,{access} {shlex.quote(str(source))} {target}")

    def _wrap_command(self, name: str, command: list[str]) -> list[str]:
        bin_directory = self._bin_directories[self.services[name]["build"]["dockerfile"]]
        environment = [
            "env",
            "-i",
            f"PATH={bin_directory}:/usr/bin:/bin",
            f"HOME={VOLUME_PARENT}",
            "PYTHONUNBUFFERED=1",
            *(f"{key}={value}" for key, value in self.services[name].get("environment", {}).items()),
        ]
        return [
            *_build_nsenter_command(self._namespace_pids[name]),
            "setpriv",
            "--bounding-set=-all",
            *environment,
            *command,
        ]


def _build_nsenter_command(namespace_pid: int) -> list[str]:
    return ["nsenter", f"--target={namespace_pid}", "--net", "--mount"]


def _run_in_namespace(namespace_pid: int, command: str) -> None:
    subprocess.run([*_build_nsenter_command(namespace_pid), *shlex.split(command)], check=True)
