import threading
import time

import pytest
import torch

from ant_nas.common.errors import InputError
from ant_nas.model import torch_state
from ant_nas.search.workers.devices import means_cuda, plan_slots


@pytest.fixture(autouse=True)
def _three_gpus_and_eight_threads(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4, 6,GPU-abc")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_100a", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: (8, 6))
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


@pytest.mark.parametrize(
    ("capability", "is_usable"), [((7, 0), False), ((7, 5), True), ((9, 0), False), ((13, 0), True)]
)
def test_auto_leaves_out_a_gpu_that_torch_has_no_kernels_for(monkeypatch, capability, is_usable):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability if index else (8, 0))
    assert len(plan_slots("auto", None)) == (3 if is_usable else 1)
    if not is_usable:
        with pytest.raises(InputError, match=f"no kernels for GPU 1, which is sm_{capability[0]}0"):
            plan_slots("cuda", None)


def test_with_too_old_a_driver_auto_takes_the_cpu_and_says_why(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert [slot.device for slot in plan_slots("auto", None)] == ["cpu"]
    assert not means_cuda("auto")
    assert caplog.text.count("the driver may be too old") == 1


def test_an_apple_gpus_generator_is_seeded_kept_for_each_thread_and_restored(monkeypatch):
    generator = torch.Generator().manual_seed(99)
    monkeypatch.setattr(torch.mps, "manual_seed", generator.manual_seed)
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda device: generator.get_state())
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda state, device: generator.set_state(state))
    monkeypatch.setattr(torch_state, "_SECONDS_A_TURN", 0)
    drawn = {1: [], 2: []}

    def draw(seed):
        with torch_state.seeded(seed, torch.device("mps")):
            for _ in range(5):
                drawn[seed].append(torch.rand((), generator=generator).item())
                time.sleep(0.005)
                torch_state.offer_turn()

    before = generator.get_state()
    draw(1)
    assert generator.get_state().equal(before)
    alone = drawn[1][:]
    threads = [threading.Thread(target=draw, args=(seed,)) for seed in drawn]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert drawn[1] == alone * 2 != drawn[2] * 2
