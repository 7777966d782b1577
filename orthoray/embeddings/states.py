"""A loaded model's states, by site and layer, and what is found out by trying it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import TypeVar

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import pad

from orthoray.embeddings.library import quietly
from orthoray.embeddings.loading import text_config
from orthoray.embeddings.overflow import refusing_overflow
from orthoray.embeddings.sublayers import NoSublayersError, Sublayers, find_sublayers
from orthoray.embeddings.taps import Change, Tap
from orthoray.embeddings.traits import Traits
from orthoray.support.errors import InputError, first_line

Key = TypeVar("Key")
Ids = Int[Tensor, "batch piece"]
PieceStates = Float[Tensor, "batch piece width"]
SiteAndLayer = tuple[str, int]
_SHORT = 10
_PADDED = 17
"""A model is tried on a text of `_SHORT` pieces, alone and padded to this length."""
_ROUNDING = 1e-5
"""A relative change of a state that single precision alone does not explain."""
_HALF_ROUNDING = 1e-3
"""The same for the half precision that vectors are cached in."""


class _StopForwardError(Exception):
    """Ends a forward pass below the layers that nobody asked for."""


class HiddenStates:
    """Reads and changes a network's states.

    In the residual stream, layer 0 is the embeddings and layer k is what the k-th block gives. At
    the other sites, layer k is what that sub-layer of the k-th block adds to the stream.

    A model that has no state for each piece is refused with InputError. It is tried with input on
    `device`. States come on their input's device, wherever the blocks are.
    """

    def __init__(self, network: nn.Module, device: torch.device | str = "cpu") -> None:
        self.network = network
        self.blocks: nn.ModuleList | None = None
        self._stream: dict[int, Tap] = {}
        """Where each layer of the residual stream is, if it is at one point of the network."""
        self._layers = range(text_config(network).num_hidden_layers + 1)
        self._sample = torch.arange(5, 5 + _SHORT)[None].to(device)
        try:
            with torch.inference_mode(), quietly():
                self.traits = self._inspect(self._sample)
        except (InputError, MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # Each architecture fails in its own way.
            raise self._refusal(f"does not run on a plain sentence ({first_line(error)})") from None

    def __call__(
        self, ids: Ids, mask: Tensor, layers: Sequence[int], site: str = "residual"
    ) -> dict[int, PieceStates]:
        """Return the states of these layers at one site."""
        found = self.read(ids, mask, [(site, layer) for layer in layers])
        return {layer: found[site, layer] for layer in layers}

    @quietly()
    def read(
        self, ids: Ids, mask: Tensor, wanted: Collection[SiteAndLayer]
    ) -> dict[SiteAndLayer, PieceStates]:
        """Return the states at all these sites and layers, from one forward pass."""
        needs_taps = self.blocks is not None or any(site != "residual" for site, _ in wanted)
        taps = {point: self._tap(*point) for point in wanted} if needs_taps else {}
        with refusing_overflow(self.network, self.blocks or (), mask) as check:
            if needs_taps:
                states = self._tapped(taps, ids, mask)
            else:
                reported = self._reported(ids, mask)
                states = {(site, layer): reported[layer] for site, layer in wanted}
            states = {point: _in_rows(found, ids.shape) for point, found in states.items()}
            for found in states.values():
                check(found)
        return {point: found.to(ids.device) for point, found in states.items()}

    @contextmanager
    def changing(self, site: str, layer: int, change: Change) -> Iterator[None]:
        """Pass the states that `read` gives for a site and layer through `change`, in every pass.

        The rest of the model runs on from the changed states. InputError is raised if they are at
        no single point of the network.
        """
        tap = self._tap(site, layer)
        rows = torch.Size()

        def note_rows(states: Tensor) -> Tensor:
            nonlocal rows
            rows = states.shape[:-1]
            return states

        def changed(states: Tensor) -> Tensor:
            return change(_in_rows(states, rows)).reshape(states.shape)

        with ExitStack() as hooks:
            if site != "residual":
                hooks.enter_context(self._stream[layer - 1].hook(note_rows))
            hooks.enter_context(tap.hook(changed))
            yield

    @property
    def site_refusal(self) -> str:
        """Why the attention and MLP sites cannot be read. It is empty if they can."""
        if isinstance(self._sublayers, list):
            return ""
        return (
            f"site: {type(self.network).__name__} has no attention and MLP sites, since "
            f"{self._sublayers}; use `site: residual`"
        )

    @cached_property
    def _sublayers(self) -> list[Sublayers] | str:
        """Each block's sub-layers, or the reason why they were not found."""
        if self.blocks is None:
            return "it has no separate block for each layer whose input is that layer's states"
        run = partial(
            self.network, input_ids=self._sample, attention_mask=torch.ones_like(self._sample)
        )
        try:
            with torch.inference_mode(), quietly():
                return find_sublayers(list(self.blocks), run)
        except NoSublayersError as error:
            return str(error)
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # Each architecture fails in its own way.
            return f"it does not run with hooks inside its blocks ({first_line(error)})"

    def _tap(self, site: str, layer: int) -> Tap:
        if site == "residual":
            if layer not in self._stream:
                raise InputError(
                    f"model: {type(self.network).__name__} has no block of its own for each layer, "
                    f"so layer {layer} cannot be changed alone; use a probe of its last layer, or "
                    "another model"
                )
            return self._stream[layer]
        if isinstance(self._sublayers, str):
            raise InputError(self.site_refusal)
        if layer < 1:
            raise InputError(f"site: layer 0 is the embeddings, which have no {site} site")
        return Tap(getattr(self._sublayers[layer - 1], site))

    def _reported(self, ids: Ids, mask: Tensor) -> list[Tensor]:
        output = self.network(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        return list(output.hidden_states)

    def _tapped(self, taps: Mapping[Key, Tap], ids: Ids, mask: Tensor) -> dict[Key, Tensor]:
        """Read the taps, and stop once all are read.

        Cutting blocks off instead would put a final layer norm on the wrong layer.
        """
        states: dict[Key, Tensor] = {}

        def keep(key: Key, found: Tensor) -> Tensor:
            # Some blocks add to a sub-layer's output in place.
            states[key] = found if taps[key].is_input else found.clone()
            if len(states) == len(taps):
                raise _StopForwardError
            return found

        with ExitStack() as hooks, suppress(_StopForwardError):
            for key, tap in taps.items():
                hooks.enter_context(tap.hook(partial(keep, key)))
            self.network(input_ids=ids, attention_mask=mask)
        return {key: states[key] for key in taps}

    def _refusal(self, cause: str) -> InputError:
        name = type(self.network).__name__
        return InputError(f"model: {name} {cause}; probe a text model that has a state per piece")

    def _inspect(self, ids: Ids) -> Traits:
        reported = self._reported(ids, torch.ones_like(ids))
        whole = all(isinstance(s, Tensor) and s.shape[:-1] == ids.shape for s in reported)
        if not whole or len(reported) != len(self._layers):
            raise self._refusal("pools its positions, or has not one hidden state a layer")
        is_shifted = self._find_stream(ids, reported)
        by_content, by_length, by_company = self._changes(ids)
        rounding = max(_HALF_ROUNDING, 10 * torch.finfo(reported[0].dtype).eps)
        return Traits(
            widths=[states.shape[-1] for states in reported],
            sees_padding=by_content > _ROUNDING or by_length > rounding,
            sees_other_sentences=by_company > rounding,
            corrected=is_shifted or max(by_content, by_length, by_company) > rounding,
        )

    def _find_stream(self, ids: Ids, reported: list[Tensor]) -> bool:
        """Find the list of blocks whose inputs are seen to be the reported states, if any is.

        Return whether those were shifted: Mamba and RWKV report each block's output, and no
        embeddings.
        """
        mask = torch.ones_like(ids)
        # On a GPU, some models' sums have no fixed order, so that two passes differ a little.
        jitter = _change(reported, self._reported(ids, mask))

        def gives(taps: Sequence[Tap], expected: list[Tensor]) -> bool:
            try:
                found = list(self._tapped(dict(enumerate(taps)), ids, mask).values())
            except (KeyError, TypeError, AttributeError):  # These modules are no blocks.
                return False
            alike = [states.shape for states in found] == [states.shape for states in expected]
            return alike and _change(found, expected) <= 4 * jitter

        last = Tap(self.network)
        for blocks in self.network.modules():
            if not isinstance(blocks, nn.ModuleList) or len(blocks) != len(reported) - 1:
                continue
            inputs = [Tap(block, is_input=True) for block in blocks]
            # With `tie_last_hidden_states: false`, the last state is from before the final norm.
            for taps in ([*inputs, last], [*inputs, Tap(blocks[-1])]):
                is_plain = gives(taps, reported)
                if is_plain or (
                    len(blocks) > 1 and gives(taps[1:], [*reported[:-2], reported[-1]])
                ):
                    self.blocks = blocks
                    self._stream = dict(enumerate(taps))
                    return not is_plain
        if gives([last], reported[-1:]):
            self._stream = {self._layers[-1]: last}
        return False

    def _changes(self, ids: Ids) -> tuple[float, float, float]:
        """Return the largest changes in a sentence's states under three disturbances.

        They are: other IDs as its padding, any padding at all, and another sentence in its batch.
        """

        def states(ids: Ids, mask: Tensor) -> list[Tensor]:
            return [s[0, :_SHORT].float() for s in self(ids, mask, self._layers).values()]

        room = (0, _PADDED - _SHORT)
        mask = torch.ones_like(ids)
        padded = [states(pad(ids, room, value=filler), pad(mask, room)) for filler in (0, 7)]
        alone = states(ids, mask)
        in_company = states(torch.cat([ids, ids + 3]), mask.repeat(2, 1))
        return _change(*padded), _change(alone, padded[0]), _change(alone, in_company)


def _in_rows(states: Tensor, rows: torch.Size) -> PieceStates:
    """Give states the batch's axis back, where a module sees the batch's pieces as one list."""
    return states.reshape(*rows, -1) if states.ndim == 2 else states


def _change(first: list[Tensor], second: list[Tensor]) -> float:
    """Return the largest relative difference between two passes' states of a layer."""
    pairs = ((a.float(), b.to(a.device).float()) for a, b in zip(first, second, strict=True))
    return max(float(((a - b).norm() / a.norm()).nan_to_num()) for a, b in pairs)
