import re
import shutil
import subprocess
import tomllib

import pytest

from benchmarks.dockerfiles import read_instructions
from benchmarks.stack import ROOT, read_compose_config

VARIANTS = [(), *((path.stem,) for path in sorted((ROOT / "docker").glob("*.yml")))]
DOCKERFILES = sorted((ROOT / "docker").glob("*.Dockerfile"))


def require_tool(tool):
    return pytest.mark.skipif(shutil.which(tool) is None, reason=f"{tool} is not on PATH")


@require_tool("docker-compose")
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_only_the_server_and_the_dashboard_are_published_and_only_on_loopback(variant):
    services = read_compose_config(*variant)["services"]
    published = [
        (name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])
    ]
    assert sorted(published) == [("dashboard", "127.0.0.1"), ("server", "127.0.0.1")]
    for name, service in services.items():
        if name.startswith("minecraft"):
            assert list(service["networks"]) == ["game"] and "game" not in services["server"]["networks"]


@require_tool("docker-compose")
def test_each_client_of_the_pool_is_used_and_has_its_own_cache():
    services = read_compose_config("pool", MINECRAFT_IMAGE="mine")["services"]
    clients = {name: service for name, service in services.items() if name.startswith("minecraft")}
    mounts = [volume for service in clients.values() for volume in service["volumes"]]
    assert services["bridge"]["command"][-3:] == [f"{name}:10000" for name in clients]
    assert {(service["image"], service["platform"]) for service in clients.values()} == {
        ("mine", "linux/amd64")
    }
    assert len({mount["source"] for mount in mounts if mount["type"] == "volume"}) == 3 == len(mounts) / 2
    assert {mount["source"] for mount in mounts if mount["type"] == "bind"} == {
        str(ROOT / "docker/minecraft.sh")
    }


@require_tool("docker-compose")
def test_external_clients_are_reached_from_the_hosts_network():
    services = read_compose_config("external", MINECRAFT="a:1 b:2")["services"]
    assert "minecraft" not in services
    assert services["bridge"]["network_mode"] == "host" and services["bridge"]["command"][-2:] == [
        "a:1",
        "b:2",
    ]


@require_tool("hadolint")
def test_hadolint_reports_no_warning():
    result = subprocess.run(["hadolint", *DOCKERFILES], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize("dockerfile", DOCKERFILES, ids=lambda path: path.stem)
def test_images_do_not_run_as_root(dockerfile):
    assert [arguments for keyword, arguments in read_instructions(dockerfile) if keyword == "USER"] == [
        "10001"
    ]


def test_the_bridge_group_repeats_the_projects_ranges_without_torch():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    group, project = pyproject["dependency-groups"]["bridge"], pyproject["project"]
    assert set(group) <= {*project["dependencies"], *project["optional-dependencies"]["minecraft"]}
    assert not any(re.match("torch", requirement) for requirement in group)
