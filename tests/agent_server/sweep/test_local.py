"""How a local sweep allocates CPUs and GPUs."""

from pathlib import Path

import pytest
import torch

from agent_server.sweep.file import SweepFile
from agent_server.sweep.local import allocate_next_job, list_gpu_ids
from agent_server.sweep.plan import plan_jobs
from env_bridge.utils.errors import InputError
from tests.agent_server.server import tiny_agent

GPU = {"device": "cuda"}


@pytest.mark.parametrize(
    ("job_settings", "cpu_limit", "expected"),
    [
        ([{}, {}, {}], 2, [("0", 1, None), ("1", 1, None)]),
        ([{"threads": 2}, {"threads": 2}, {}], 3, [("0", 2, None)]),
        ([{"threads": 8}, {}], 2, [("0", 2, None)]),
        ([GPU, GPU, GPU, {}], 8, [("0", 1, "3"), ("1", 1, "5"), ("3", 1, None)]),
    ],
)
def test_jobs_start_in_order_within_the_limits(job_settings, cpu_limit, expected):
    variants = [{"label": str(index)} | settings for index, settings in enumerate(job_settings)]
    sweep = SweepFile(missions=["four-rooms"], settings={"agent": tiny_agent.NAME}, variants=variants)
    pending, running = plan_jobs(sweep, Path()), []
    while allocation := allocate_next_job(pending, running, cpu_limit, ["3", "5"]):
        pending.remove(allocation.job)
        running.append(allocation)
    assert [(job.label, cpu_count, gpu_id) for job, cpu_count, gpu_id in running] == expected


def test_gpu_ids_follow_cuda_visible_devices(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert list_gpu_ids() == ["0", "1"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    assert list_gpu_ids() == ["3", "5"]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(InputError, match="no usable GPU"):
        list_gpu_ids()
