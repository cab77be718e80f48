"""Train the judge of `AutoCluster` on generated data: python -m benchmarks.quality.train. It needs PyTorch."""

from functools import partial
from multiprocessing import get_context

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from benchmarks.quality.examples import N_EXAMPLES, Example, make_example
from covey.auto.judge import WEIGHTS, Outputs, network, standard_scores

N_MEMBERS = 3
N_EPOCHS = 14
WIDTH = 48
BATCH = 16
TEMPERATURE = 0.05  # candidates within this of the best are about as good
NOISE = 0.25  # on the measures, since real data is never quite like the generated
FINDABLE = 0.3  # groups that no candidate comes this near to count as none
ABSENT = -1e4


def as_batch(examples: list[Example], means: np.ndarray, deviations: np.ndarray) -> dict[str, torch.Tensor]:
    size = max(len(each.ks) for each in examples)

    def padded(arrays, n_axes: int = 1, fill: float = 0.0) -> torch.Tensor:
        widths = [[(0, (size - len(each)) * (axis < n_axes)) for axis in range(each.ndim)] for each in arrays]
        stacked = [np.pad(each, width, constant_values=fill) for each, width in zip(arrays, widths, strict=True)]
        return torch.tensor(np.array(stacked, np.float16))

    def absent_unless(masks) -> torch.Tensor:
        return padded([np.where(mask, 0, ABSENT) for mask in masks], fill=ABSENT)

    return {
        "x": padded([standard_scores(each.measures, means, deviations) for each in examples]),
        "rand": padded([each.rand for each in examples], 2),
        "refinement": padded([each.refinement.clip(-1, 1) for each in examples], 2),
        "free": absent_unless([np.arange(len(each.ks)) < each.n_free for each in examples]),
        "given": absent_unless([each.ks == each.true_k for each in examples]),
        "real": padded([np.ones(len(each.ks)) for each in examples]),
        "scores": padded([each.scores.clip(0, 1) for each in examples]),
        "has_groups": torch.tensor([float(each.scores.max() > FINDABLE) for each in examples]),
    }


def initial_weights(n_measures: int) -> dict[str, torch.Tensor]:
    shapes = {"first": (n_measures, 2 * WIDTH), "second": (2 * WIDTH, WIDTH)}
    shapes |= dict.fromkeys(["context", "third", "overview"], (WIDTH, WIDTH))
    shapes |= dict.fromkeys(["first merit", "merit", "accuracy", "groups"], (WIDTH, 1))
    weights = {f"{name} bias": torch.zeros(shape[1]) for name, shape in shapes.items()}
    shapes |= {"own": (WIDTH, WIDTH), "alike": (WIDTH, WIDTH), "favoured": (4, WIDTH), "all": (4, WIDTH)}
    weights |= {name: torch.randn(shape) / shape[0] ** 0.5 for name, shape in shapes.items()}
    return {name: each.requires_grad_() for name, each in weights.items()}


def outputs_for(weights: dict[str, torch.Tensor], batch: dict[str, torch.Tensor], noise: float) -> Outputs:
    x = batch["x"] + noise * torch.randn_like(batch["x"][:, :1])
    absent = batch["free"][:, None]
    return network(weights, x, batch["rand"], batch["refinement"], absent, partial(torch.softmax, dim=-1))


def loss_of(outputs: Outputs, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    scores = batch["scores"]

    def choosing(merits: torch.Tensor, absent: torch.Tensor) -> torch.Tensor:
        """The cross-entropy with the best candidates, and the expected regret."""
        logs = torch.log_softmax(merits + absent, dim=1)
        best = (scores + absent).amax(dim=1).clip(min=0)
        entropy = -(torch.softmax(scores / TEMPERATURE + absent, dim=1) * logs).sum(dim=1)
        regret = best - (logs.exp() * scores).sum(dim=1)
        return (best * entropy + 5 * regret * (best > 0)).mean()

    errors = cross_entropy(outputs.accuracies, scores, reduction="none") * batch["real"]
    likely = torch.softmax(outputs.merits.detach() + batch["free"], dim=1)
    return (
        choosing(outputs.merits, batch["free"])
        + 0.6 * choosing(outputs.merits, batch["given"])
        + 0.3 * choosing(outputs.first_merits, batch["free"])
        + 2 * (errors.sum(dim=1) / batch["real"].sum(dim=1) + (errors * likely).sum(dim=1)).mean()
        + cross_entropy(outputs.has_groups, batch["has_groups"])
    )


def train_member(batches: list[dict[str, torch.Tensor]], seed: int) -> dict[str, np.ndarray]:
    torch.manual_seed(seed)
    weights = initial_weights(batches[0]["x"].shape[-1])
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=0.15, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=N_EPOCHS * len(batches))
    for _ in range(N_EPOCHS):
        for place in torch.randperm(len(batches)):
            batch = {name: each.float() for name, each in batches[place].items()}
            optimiser.zero_grad()
            loss_of(outputs_for(weights, batch, NOISE), batch).backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 3.0)
            optimiser.step()
            schedule.step()
    return {name: each.detach().numpy() for name, each in weights.items()}


def train(examples: list[Example]) -> dict[str, np.ndarray]:
    torch.set_flush_denormal(True)
    measures = np.concatenate([each.measures[::5] for each in examples]).astype(float)
    means = measures.mean(axis=0)
    deviations = measures.std(axis=0) + 1e-3
    examples = sorted(examples, key=lambda each: len(each.ks) * (1 + 0.05 * each.scores.argmax() % 0.5))
    batches = [as_batch(examples[start : start + BATCH], means, deviations) for start in range(0, len(examples), BATCH)]
    members = [train_member(batches, seed) for seed in range(N_MEMBERS)]
    weights = {name: np.array([each[name] for each in members]) for name in members[0]}
    return weights | {"names": np.array(examples[0].names), "means": means, "deviations": deviations}


if __name__ == "__main__":
    with get_context("spawn").Pool() as pool:
        np.savez_compressed(str(WEIGHTS), **train(pool.map(make_example, range(N_EXAMPLES))))
