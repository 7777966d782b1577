"""A model with its language-model head, whose states at one layer can be changed as it runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from orthoray.embeddings.alignment import Pieces
from orthoray.embeddings.extraction import batches, padded
from orthoray.embeddings.library import quietly
from orthoray.embeddings.loading import body_of, load_language_model
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.overflow import refusing_overflow
from orthoray.embeddings.states import HiddenStates
from orthoray.embeddings.tokenizer import load_tokenizer
from orthoray.support.errors import InputError

States = Float[Tensor, "sentence piece width"]
MASKED_SHARE = 0.15
_MOST_LOGITS, _MOST_PIECES = 2**26, 2**11


class Batch(NamedTuple):
    numbers: list[int]
    ids: Int[Tensor, "sentence piece"]
    attention: Int[Tensor, "sentence piece"]
    of_words: Bool[Tensor, "sentence piece"]
    """The pieces of words, without the first position: models keep an outsize state there."""
    asked: Bool[Tensor, "sentence piece"]
    """The positions at which the model is asked for a piece."""
    answers: Int[Tensor, " question"]


class LanguageModel:
    """A masked or a causal model. One that has no such head is refused with InputError."""

    def __init__(self, source: CachedModel, layer: int, device: torch.device) -> None:
        if source.options.weights == "random":
            raise InputError("this probe is of a random twin, which predicts nothing; name another")
        source.checkpoint.fetch_weights()
        folders = source.checkpoint.folders
        self._network, self.is_masked = load_language_model(folders, source.options)
        self._mask = load_tokenizer(folders, source.options.language).mask_token_id
        self._states, self._layer, self._device = (
            HiddenStates(body_of(self._network)),
            layer,
            device,
        )
        has_mask = self._mask is not None and self._mask < (source.vocabulary or np.inf)
        if self.is_masked and not has_mask:
            raise InputError(f"model: {source.label} has no mask token; save its own tokenizer")
        if self._states.blocks is None and layer < source.shape.layers:
            raise InputError(
                f"model: {source.label} has no block of its own for each layer, so layer {layer} "
                "cannot be changed alone; use a probe of its last layer, or another model"
            )
        self._network.to(device)

    def batches(self, sentences: Sequence[Pieces]) -> Iterator[Batch]:
        """Yield the sentences with their questions: each next piece, or seeded masked words."""
        traits = self._states.traits
        budget = min(
            _MOST_PIECES, _MOST_LOGITS // self._network.config.get_text_config().vocab_size
        )
        for numbers in batches(
            sentences, 0 if traits.sees_other_sentences else budget, traits.sees_padding
        ):
            ids, attention, of_words = padded([sentences[number] for number in numbers])
            if self.is_masked:
                asked = torch.zeros_like(of_words)
                asked[of_words] = torch.cat([_masked_pieces(sentences[n], n) for n in numbers])
                answers, ids = ids[asked], ids.masked_fill(asked, self._mask)
            else:
                asked = nn.functional.pad(of_words[:, 1:], (0, 1))
                answers = ids.roll(-1, 1)[asked]
            of_words[:, 0] = False
            yield Batch(
                numbers, *(t.to(self._device) for t in (ids, attention, of_words, asked, answers))
            )

    def log_probabilities(
        self, batch: Batch, change: Callable[[States], States] | None = None
    ) -> Float[Tensor, "question piece"]:
        """Return the model's answers, with the layer's states passed through `change`."""
        in_range = refusing_overflow(self._network, self._states.blocks or (), batch.attention)
        with torch.inference_mode(), quietly(), self._changing(change), in_range as note:
            logits = self._network(input_ids=batch.ids, attention_mask=batch.attention).logits
            if logits.dtype == torch.float16:
                note(logits)
            return logits[batch.asked].float().log_softmax(-1)

    def states(self, batch: Batch) -> States:
        with torch.inference_mode():
            return self._states(batch.ids, batch.attention, [self._layer])[self._layer]

    @contextmanager
    def _changing(self, change: Callable[[States], States] | None) -> Iterator[None]:
        if change is None:
            yield
            return
        calls = []

        def before(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            calls.append(1)
            if args:
                return (change(args[0]), *args[1:]), kwargs
            return args, kwargs | {"hidden_states": change(kwargs["hidden_states"])}

        def after(_: nn.Module, __: Any, output: Any) -> None:
            calls.append(1)
            output.last_hidden_state = change(output.last_hidden_state)

        blocks = self._states.blocks
        if blocks is not None and self._layer < len(blocks):
            hook = blocks[self._layer].register_forward_pre_hook(before, with_kwargs=True)
        else:
            hook = self._states.network.register_forward_hook(after)
        with hook:
            yield
        if len(calls) != 1:
            raise InputError(
                f"model: its head does not read layer {self._layer} exactly once, so nothing can "
                "be erased there; use a probe of another layer"
            )


def _masked_pieces(sentence: Pieces, number: int) -> Bool[Tensor, " piece"]:
    """Return which pieces are masked: those of a share of the words, and of one at least."""
    words = len(sentence.counts)
    chosen = np.random.default_rng(number).permutation(words) < max(1, round(MASKED_SHARE * words))
    return torch.from_numpy(np.repeat(chosen, sentence.counts))
