"""The baselines that are ordinary networks in an ordinary PyTorch loop."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ant_nas.common.budget import Budget
from ant_nas.data.images.augment import augment
from ant_nas.data.settings import AugmentSettings
from ant_nas.model.costs import Cost
from ant_nas.training.autocast import MixedPrecision
from ant_nas.training.optimizers import Muon

Examples = tuple[Tensor, Tensor]


def cnn(n_channels: int, n_classes: int, width: int) -> nn.Sequential:
    """Three blocks in the manner of Jordan's airbench, of 1, 2 and 4 times `width` channels."""
    network = nn.Sequential()
    for n_in, n_out in itertools.pairwise([n_channels, width, 2 * width, 4 * width]):
        network.extend([nn.Conv2d(n_in, n_out, 3, padding=1, bias=False), nn.MaxPool2d(2)])
        network.extend([nn.BatchNorm2d(n_out), nn.ReLU(), nn.Conv2d(n_out, n_out, 3, padding=1, bias=False)])
        network.extend([nn.BatchNorm2d(n_out), nn.ReLU()])
    return network.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4 * width, n_classes)])


def macs(network: nn.Module, shape: Sequence[int]) -> int:
    example = torch.zeros(1, *shape, device=next(network.parameters()).device)
    return Cost.of(network.eval(), example)["macs"]


def train_cnn(network: nn.Module, known: Examples, changes: AugmentSettings, seconds: float) -> None:
    """Muon for the convolutions and AdamW for the rest, annealed to the clock, in a search's precision."""
    (x, y) = known
    is_gpu = known[0].is_cuda
    network.to(x.device, memory_format=torch.channels_last).train()
    muon = Muon([p for p in network.parameters() if p.ndim == 4], weight_decay=0.05)
    adam = torch.optim.AdamW([p for p in network.parameters() if p.ndim < 4], weight_decay=0, fused=True)
    started = time.perf_counter()
    precision = MixedPrecision(network, Budget.begin(seconds))
    for batch in _batches(len(x), 512 if is_gpu else 128, x.device):
        if (progress := (time.perf_counter() - started) / seconds) >= 1:
            return
        with precision.forward_pass():
            loss = functional.cross_entropy(
                network(augment(x[batch], changes)), y[batch], label_smoothing=0.1
            )
        loss.backward()
        precision.after_backward_pass()
        adam.param_groups[0]["lr"] = rate = 0.01 * min(0.05 + progress / 0.1, (1 - progress) / 0.9, 1)
        muon.step(rate)
        adam.step()
        adam.zero_grad()


def tuned_mlp(train: Examples, validation: Examples, n_outputs: int) -> nn.Module:
    """Two hidden layers of 256, with the dropout, length and checkpoint that validate best."""
    loss = functional.mse_loss if train[1].is_floating_point() else functional.cross_entropy
    best: tuple[float, nn.Module] | None = None
    for dropout, n_steps in itertools.product((0.0, 0.15, 0.4), (300, 2400)):
        network = nn.Sequential()
        for n_inputs in (train[0].shape[1], 256):
            network.extend([nn.Linear(n_inputs, 256), nn.ReLU(), nn.Dropout(dropout)])
        value = _train_mlp(network.append(nn.Linear(256, n_outputs)), train, validation, loss, n_steps)
        if best is None or value < best[0]:
            best = value, network
    assert best is not None
    return best[1]


def _train_mlp(
    network: nn.Module, train: Examples, validation: Examples, loss: Callable[..., Tensor], n_steps: int
) -> float:
    adam = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    rate = torch.optim.lr_scheduler.OneCycleLR(adam, 0.01, total_steps=n_steps)
    (x, y) = train
    lowest = float("inf")
    weights = network.state_dict()
    for step, batch in enumerate(itertools.islice(_batches(len(x), 256, x.device), n_steps), start=1):
        loss(network.train()(x[batch]), y[batch]).backward()
        adam.step()
        adam.zero_grad()
        rate.step()
        if step % (n_steps // 20) == 0:
            value = loss(predict(network, validation[0]), validation[1]).item()
            if value < lowest:
                lowest = value
                weights = {name: w.clone() for name, w in network.state_dict().items()}
    network.load_state_dict(weights)
    return lowest


@torch.no_grad()
def predict(network: nn.Module, x: Tensor) -> Tensor:
    return torch.cat([network.eval()(chunk) for chunk in x.split(256)])


def _batches(n_rows: int, size: int, device: torch.device) -> Iterator[Tensor]:
    n_used = max(size, n_rows - n_rows % size)
    epochs = (torch.randperm(n_rows, device=device)[:n_used].split(size) for _ in itertools.count())
    return itertools.chain.from_iterable(epochs)
