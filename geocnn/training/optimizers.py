"""Adam, which in a table of words touches only the rows that a batch used."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.optim.adam import adam

from geocnn.models.base import Model


class RowAdam(torch.optim.Optimizer):
    """As SparseAdam, but with no sparse arithmetic: gathers the rows, and runs the fused kernel on them."""

    def __init__(self, tables: Iterable[torch.Tensor], lr: float) -> None:
        super().__init__(tables, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for table in (table for table in group["params"] if table.grad is not None):
                if not (state := self.state[table]):
                    state.update(step=table.new_zeros(()), mean=torch.zeros_like(table), square=torch.zeros_like(table))
                state["step"] = state["step"].to(table.device)  # a checkpoint brings it back on the CPU
                gradient = table.grad.coalesce()
                rows, wholes = gradient.indices()[0], (table, state["mean"], state["square"])
                parts = weights, means, squares = [whole.index_select(0, rows) for whole in wholes]
                adam(
                    [weights], [gradient.values()], [means], [squares], [], [state["step"]], fused=True,
                    lr=group["lr"], beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0, amsgrad=False, maximize=False,
                )  # fmt: skip
                for whole, part in zip(wholes, parts, strict=True):
                    whole.index_copy_(0, rows, part)


def word_tables(model: Model) -> list[Any]:
    """The weights of the model's sparse embeddings."""
    return [module.weight for module in model.modules() if getattr(module, "sparse", False)]


def optimizers_of(model: Model) -> list[torch.optim.Optimizer]:
    """Adam for the dense weights, and RowAdam for any tables of words."""
    tables = word_tables(model)
    dense = [parameter for parameter in model.parameters() if not any(parameter is table for table in tables)]
    optimizers: list[torch.optim.Optimizer] = [torch.optim.Adam(dense, model.config.learning_rate, fused=True)]
    return [*optimizers, RowAdam(tables, model.config.word_learning_rate)] if tables else optimizers
