import pytest
import torch

from ant_nas.common.errors import InputError
from ant_nas.search.workers.devices import plan_slots


@pytest.fixture(autouse=True)
def _three_gpus_and_eight_threads(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4, 6,GPU-abc")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)


@pytest.mark.parametrize(
    ("device", "n_workers", "visible", "n_threads"),
    [
        ("auto", None, ["4", "6", "GPU-abc"], "2"),
        ("cuda:1,2", None, ["6", "GPU-abc"], "4"),
        ("cuda:0,1", 4, ["4", "6", "4", "6"], "2"),
        ("cpu", None, [""], "8"),
        ("cpu", 9, [""] * 9, "1"),
    ],
)
def test_each_worker_sees_one_of_the_users_gpus_and_its_share_of_the_threads(
    device, n_workers, visible, n_threads
):
    environments = [slot.environment for slot in plan_slots(device, n_workers)]
    assert [environment["CUDA_VISIBLE_DEVICES"] for environment in environments] == visible
    assert {environment["OMP_NUM_THREADS"] for environment in environments} == {n_threads}


@pytest.mark.parametrize(
    ("device", "message"), [("cuda:3", "torch sees 3 GPUs"), ("gpu", "must be auto, cpu")]
)
def test_bad_devices(device, message):
    with pytest.raises(InputError, match=message):
        plan_slots(device, None)
