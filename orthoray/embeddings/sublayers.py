"""Finding, in each block of a loaded model, the modules that give what its two sub-layers add.

No architecture is known by name. Two properties are tested on a short text:

1. The block's output is its input plus the outputs of two of its modules. A norm may follow either
   sum, as in BERT. A norm before or after a sub-layer is part of that sub-layer.
2. One of the two depends on other positions, and is the attention. The other does not, and is the
   MLP. Their order says nothing in a parallel block.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from orthoray.embeddings.taps import Tap, leading_tensor

_ROUNDINGS = 4
"""Sums of the same terms in another order may differ by so many roundings."""
_LEAST_CHANGE = 1e-4
"""In single precision, a smaller relative change of an output counts as none."""


class Sublayers(NamedTuple):
    attention: nn.Module
    mlp: nn.Module


class NoSublayersError(Exception):
    """Says which test a block has failed."""


class _Call(NamedTuple):
    """What a module took and gave, where that has the size of the residual stream."""

    module: nn.Module
    taken: Tensor | None
    given: Tensor


class _BlockTrace(NamedTuple):
    before: Tensor
    after: Tensor
    calls: list[_Call]
    """The calls of the modules inside the block, in the order in which they ended."""


def find_sublayers(blocks: Sequence[nn.Module], run: Callable[[], object]) -> list[Sublayers]:
    """Return each block's sub-layers, or raise NoSublayersError. `run` runs the model on a text."""
    traces = _trace(blocks, run)
    terms = [_added_terms(trace, number) for number, trace in enumerate(traces, 1)]
    found = []
    mixing = _which_mix_positions(blocks, traces, terms, run)
    for number, ((first, second), mixes) in enumerate(zip(terms, mixing, strict=True), 1):
        if mixes[0] == mixes[1]:
            raise NoSublayersError(
                f"{'both' if mixes[0] else 'neither'} of the two sub-layers of its block {number} "
                f"{'read' if mixes[0] else 'reads'} other positions, so they are not an attention "
                "and an MLP"
            )
        attention, mlp = (first, second) if mixes[0] else (second, first)
        found.append(Sublayers(attention.module, mlp.module))
    return found


def _trace(blocks: Sequence[nn.Module], run: Callable[[], object]) -> list[_BlockTrace]:
    """Run the model, and keep copies, since some blocks add to a module's output in place."""
    inputs: dict[nn.Module, Tensor | None] = {}
    outputs: list[tuple[nn.Module, Tensor | None]] = []

    def copied(value: Any) -> Tensor | None:
        tensor = leading_tensor(value)
        return None if tensor is None else tensor.clone()

    def note_input(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        inputs[module] = copied(args or kwargs.get("hidden_states"))

    def note_output(module: nn.Module, _: Any, output: Any) -> None:
        outputs.append((module, copied(output)))

    with ExitStack() as hooks:
        for module in {module for block in blocks for module in block.modules()}:
            hooks.enter_context(module.register_forward_pre_hook(note_input, with_kwargs=True))
            hooks.enter_context(module.register_forward_hook(note_output))
        run()
    # A hook could not tell the calls of a module apart, so only those with one call can serve.
    times_called = Counter(module for module, _ in outputs)
    once = {module: given for module, given in outputs if times_called[module] == 1}
    return [_block_trace(block, n, inputs, once) for n, block in enumerate(blocks, 1)]


def _block_trace(
    block: nn.Module,
    number: int,
    inputs: dict[nn.Module, Tensor | None],
    outputs: dict[nn.Module, Tensor | None],
) -> _BlockTrace:
    before = inputs.get(block)

    def as_stream(tensor: Tensor | None) -> Tensor | None:
        """Some modules see the batch's pieces as one list, without the batch's axis."""
        if before is None or tensor is None or not tensor.is_floating_point():
            return None
        fits = tensor.shape in (before.shape, (before.shape[:-1].numel(), before.shape[-1]))
        return tensor.reshape(before.shape).to(before.device) if fits else None

    after = as_stream(outputs.get(block))
    if before is None or after is None:
        raise NoSublayersError(f"its block {number} does not take and give states of one shape")
    inside = set(block.modules()) - {block}
    calls = [
        _Call(module, as_stream(inputs[module]), given)
        for module, output in outputs.items()
        if module in inside and (given := as_stream(output)) is not None
    ]
    return _BlockTrace(before, after, calls)


def _added_terms(trace: _BlockTrace, number: int) -> tuple[_Call, _Call]:
    """Return the two calls whose outputs, added to the block's input, best give its output."""
    # Of modules that hand on the same output, such as a projection and its dropout, take the last.
    distinct = [
        call
        for index, call in enumerate(trace.calls)
        if not any(torch.equal(call.given, later.given) for later in trace.calls[index + 1 :])
    ]
    norms = [call for call in trace.calls if call.taken is not None and _is_norm(call.module)]
    errors = {
        (first, second): min(_errors(trace, norms, distinct[first].given, distinct[second].given))
        for first, second in combinations(range(len(distinct)), 2)
    }
    best = min(errors, key=errors.__getitem__, default=None)
    if best is None or errors[best] > _ROUNDINGS:
        raise NoSublayersError(
            f"the output of its block {number} is not its input plus the outputs of two of its "
            "modules"
        )
    return distinct[best[0]], distinct[best[1]]


def _is_norm(module: nn.Module) -> bool:
    """Return whether a module has no weight matrix, as a norm has none."""
    return all(parameter.ndim <= 1 for parameter in module.parameters())


def _errors(
    trace: _BlockTrace, norms: list[_Call], first: Tensor, second: Tensor
) -> Iterator[float]:
    """Yield how far two terms miss the block's output, with each choice of norms after the sums."""

    def closing(terms: list[Tensor]) -> Iterator[float]:
        yield _sum_error(terms, trace.after)
        for norm in norms:
            if norm.taken is not None and torch.equal(norm.given, trace.after):
                yield _sum_error(terms, norm.taken)

    yield from closing([trace.before, first, second])
    for norm in norms:
        if norm.taken is not None and _sum_error([trace.before, first], norm.taken) <= _ROUNDINGS:
            yield from closing([norm.given, second])


def _sum_error(terms: list[Tensor], total: Tensor) -> float:
    """Return the largest difference of the terms' sum from the total, counted in roundings."""
    precision = max((torch.finfo(term.dtype) for term in (*terms, total)), key=lambda p: p.eps)
    stacked = torch.stack([term.float() for term in terms])
    rounding = precision.eps * (stacked.abs().sum(0) + precision.tiny)
    return float(((stacked.sum(0) - total.float()).abs() / rounding).nan_to_num(torch.inf).max())


def _which_mix_positions(
    blocks: Sequence[nn.Module],
    traces: list[_BlockTrace],
    terms: list[tuple[_Call, _Call]],
    run: Callable[[], object],
) -> list[tuple[bool, bool]]:
    """Return whether each term changes at the odd positions when its block's input does at others.

    Each term is then put back as it was, so that the second sees no change through the first.
    """
    mixes: dict[nn.Module, bool] = {}

    def disturbed(before: Tensor, states: Tensor) -> Tensor:
        changed = before.clone()
        changed[:, ::2] = -before.roll(1, dims=1)[:, ::2]
        return changed.to(states.device)

    def compared(call: _Call, states: Tensor) -> Tensor:
        was = call.given[:, 1::2].float()
        now = states.reshape(call.given.shape)[:, 1::2].to(was.device).float()
        least = max(_LEAST_CHANGE, torch.finfo(states.dtype).eps)
        mixes[call.module] = bool((now - was).norm() > least * was.norm())
        return call.given.reshape(states.shape).to(states.device, copy=True)

    with ExitStack() as hooks:
        for block, trace, pair in zip(blocks, traces, terms, strict=True):
            hooks.enter_context(Tap(block, is_input=True).hook(partial(disturbed, trace.before)))
            for call in pair:
                hooks.enter_context(Tap(call.module).hook(partial(compared, call)))
        run()
    return [(mixes[first.module], mixes[second.module]) for first, second in terms]
