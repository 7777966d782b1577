"""A model with its language-model head, whose states at one layer can be changed as it runs.

It takes three shortcuts, none of which transformers promises to work. So each is compared with the
plain computation on the loaded model, and left out where the two differ.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property
from typing import Any
from unittest.mock import patch

import torch
from jaxtyping import Float
from torch import Tensor, nn

from orthoray.embeddings.alignment import Pieces
from orthoray.embeddings.extraction import padded
from orthoray.embeddings.heads import load_with_head
from orthoray.embeddings.library import quietly
from orthoray.embeddings.overflow import refusing_overflow
from orthoray.embeddings.pooling import pooled
from orthoray.embeddings.questions import (
    InputRow,
    Question,
    QuestionBatch,
    grouped_by_length,
    masked_words_row,
    next_piece_row,
)
from orthoray.embeddings.source import ExtractingSource
from orthoray.embeddings.states import HiddenStates, PieceStates
from orthoray.embeddings.taps import Change
from orthoray.embeddings.tokenizer import load_tokenizer
from orthoray.support.errors import InputError

LogProbabilities = Float[Tensor, "asked vocabulary"]
_MOST_LOGITS = 2**26
_CPU_BATCH_PIECES = 2**9
_GPU_BATCH_PIECES = 2**13
_LONGEST_SHARED_ROW = 48
"""Two sentences share a row up to this length, which is tried. A window of attention is longer."""
_ROUNDING = 1e-4
"""A relative change of the log-probabilities that single precision alone does not explain."""


class LanguageModel:
    """A masked or a causal model. One that has no such head is refused with InputError.

    `layer` is the one to be read and changed, at the site that the source names.
    """

    def __init__(
        self, source: ExtractingSource, device: torch.device, layer: int | None = None
    ) -> None:
        if source.options.weights == "random":
            raise InputError("this probe is of a random twin, which predicts nothing; name another")
        source.download()
        folders = source.checkpoint.folders
        self.source = source
        self.network, self.body, self.is_masked = load_with_head(folders, source.options, device)
        self.tokenizer = load_tokenizer(folders, source.options.language)
        self.vocabulary: int = self.network.get_input_embeddings().num_embeddings
        mask = self.tokenizer.mask_token_id
        if self.is_masked and (mask is None or mask >= self.vocabulary):
            raise InputError(f"model: {source.label} has no mask token; save its tokenizer with it")
        self._device = device
        self._site = source.options.site
        self._layer = layer or 0
        self._states = HiddenStates(self.body, device)
        self._sample = self.batch_of([_sample_row([0] * 6), _sample_row([0] * 6, first_id=7)])
        if layer is not None:
            self._check_changeable()

    def loss_row(self, sentence: Pieces, number: int) -> InputRow:
        """Return the sentence with its questions: each next piece, or a share of masked words."""
        if self.is_masked:
            return masked_words_row(sentence, number, self.tokenizer.mask_token_id)
        return next_piece_row(sentence, number, self.tokenizer.all_special_ids)

    def grouped(self, rows: Sequence[InputRow]) -> list[list[InputRow]]:
        """Return the rows in groups of similar length, each of which makes one batch."""
        traits = self._states.traits
        pieces = _CPU_BATCH_PIECES if self._device.type == "cpu" else _GPU_BATCH_PIECES
        questions = _MOST_LOGITS // self.vocabulary
        if not self._can_narrow_head:
            pieces = min(pieces, questions)
        if traits.sees_other_sentences:
            pieces = 0
        return list(grouped_by_length(rows, pieces, questions, traits.sees_padding))

    def batch_of(self, rows: Sequence[InputRow]) -> QuestionBatch:
        return QuestionBatch.of(rows, self._device)

    def log_probabilities(
        self, batch: QuestionBatch, changes: Sequence[Change] = ()
    ) -> Iterator[LogProbabilities]:
        """Yield the intact model's predictions, and then those under each change of the layer."""
        return self._passes(
            batch, changes, self._can_narrow_head, bool(changes) and self._can_replay_blocks
        )

    def erasable_states(self, batch: QuestionBatch) -> Float[Tensor, "piece width"]:
        """Return the layer's states at the positions that an erasure changes."""
        return self._read(batch.ids, batch.attention)[batch.erasable]

    def word_vectors(self, sentences: Sequence[Pieces]) -> list[Float[Tensor, "word width"]]:
        """Return each sentence's vectors as a probe's job pooled them, on the CPU."""
        vectors: dict[int, Tensor] = {}
        rows = [InputRow(pieces.ids, [], [], number) for number, pieces in enumerate(sentences)]
        for group in self.grouped(rows):
            numbers = [row.draw for row in group]
            batch = [sentences[number] for number in numbers]
            ids, attention, _ = padded(batch)
            states = self._read(ids.to(self._device), attention.to(self._device))
            words = pooled(states, batch, self.source.options.pooling).cpu()
            by_sentence = words.split([len(pieces.words) for pieces in batch])
            vectors.update(zip(numbers, by_sentence, strict=True))
        return [vectors[number] for number in range(len(sentences))]

    def changing(self, change: Change) -> AbstractContextManager[None]:
        """Pass the layer's states through `change` in every forward pass of `network`."""
        return self._states.changing(self._site, self._layer, change)

    @cached_property
    def longest_shared_row(self) -> int:
        """The most pieces of a row that holds two sentences, or 0 if the model takes no such row.

        A causal model need read only once what two sentences start with. Their two ends follow in
        the same row, with the positions that they would have alone, and a mask between them. A
        recurrent model, or one that makes up its positions, computes something else from that.
        """
        length = min(_LONGEST_SHARED_ROW, self.source.shape.max_pieces)
        # Half precision rounds so coarsely that a wrong result could pass for the right one.
        if self.is_masked or self.network.dtype != torch.float32 or length < 8:
            return 0
        half = length // 2 - 1
        shared = [
            _sample_row([0] * (length - 2 * half) + [1] * half + [2] * half),
            _sample_row([0] * (length - 4) + [1, 1, 2, 2]),
            _sample_row([0, 1, 2, 2]),
        ]
        alone = [_second_sentence(row) for row in shared]
        plain = [self._predict(self.batch_of([row]), False) for row in alone]
        works = _agrees(lambda: self._predict(self.batch_of(shared), False), torch.cat(plain))
        return length if works else 0

    @cached_property
    def _can_narrow_head(self) -> bool:
        """Whether the last projection can be given the asked positions alone."""
        plain = self._predict(self._sample, False)
        return _agrees(lambda: self._predict(self._sample, True), plain, self.network.dtype)

    @cached_property
    def _can_replay_blocks(self) -> bool:
        """Whether the blocks below the layer can repeat their outputs of the intact pass."""

        def last_pass(replay: bool) -> LogProbabilities:
            changes = [lambda states: states.roll(1, -1)] * 2
            return list(self._passes(self._sample, changes, False, replay))[-1]

        return _agrees(lambda: last_pass(True), last_pass(False), self.network.dtype)

    def _read(self, ids: Tensor, attention: Tensor) -> PieceStates:
        with torch.inference_mode():
            return self._states(ids, attention, [self._layer], self._site)[self._layer]

    def _passes(
        self, batch: QuestionBatch, changes: Sequence[Change], narrow: bool, replay: bool
    ) -> Iterator[LogProbabilities]:
        below = self._layer if self._site == "residual" else self._layer - 1
        blocks = list(self._states.blocks or ())[:below] if replay else []
        with _recording(blocks) as outputs:
            intact = self._predict(batch, narrow)
        yield intact
        for change in changes:
            with _replaying(outputs), self.changing(change):
                changed = self._predict(batch, narrow)
            yield changed

    def _predict(self, batch: QuestionBatch, narrow: bool) -> LogProbabilities:
        in_range = refusing_overflow(self.network, self._states.blocks or (), batch.attention)
        head = _narrowed(self.network, batch.asked) if narrow else nullcontext()
        with torch.inference_mode(), quietly(), head, in_range as note:
            logits = self.network(**_inputs(batch)).logits
            asked = logits[0] if narrow else logits[batch.asked]
            predictions = asked.float().log_softmax(-1)
            note(predictions.amax(-1))  # NaN if a logit is NaN, or has overflowed.
        return predictions

    def _check_changeable(self) -> None:
        """Raise InputError unless a prediction goes once through the states that a probe reads."""
        seen = []

        def note(states: PieceStates) -> PieceStates:
            seen.append(states.clone())
            return states

        with self.changing(note):
            self._predict(self._sample, False)
        expected = self._read(self._sample.ids, self._sample.attention)
        if len(seen) != 1 or not _agrees(lambda: seen[0], expected, self.network.dtype):
            raise InputError(
                f"model: its head does not read layer {self._layer} exactly once, so nothing can "
                "be erased there; use a probe of another layer"
            )


def _inputs(batch: QuestionBatch) -> dict[str, Tensor]:
    """Return the arguments of a forward pass."""
    if batch.branches is None:
        return {"input_ids": batch.ids, "attention_mask": batch.attention}
    asking = batch.branches[:, :, None]
    seen = batch.branches[:, None, :]
    is_visible = ((seen == 0) | (seen == asking)).tril()
    mask = torch.where(is_visible, 0.0, torch.finfo(torch.float32).min)
    positions = is_visible.sum(-1) - 1
    return {"input_ids": batch.ids, "attention_mask": mask[:, None], "position_ids": positions}


def _narrowed(network: Any, asked: Tensor) -> AbstractContextManager[object]:
    """Give the projection onto the vocabulary only the asked positions, as one row."""
    head: nn.Module = network.get_output_embeddings()
    return head.register_forward_pre_hook(lambda _, args: (args[0][asked][None], *args[1:]))


@contextmanager
def _recording(blocks: Sequence[nn.Module]) -> Iterator[dict[nn.Module, Any]]:
    outputs: dict[nn.Module, Any] = {}
    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(
                block.register_forward_hook(lambda module, _, out: outputs.update({module: out}))
            )
        yield outputs


@contextmanager
def _replaying(outputs: dict[nn.Module, Any]) -> Iterator[None]:
    with ExitStack() as patches:
        for block, output in outputs.items():
            patches.enter_context(patch.object(block, "forward", _returning(output)))
        yield


def _returning(output: Any) -> Callable[..., Any]:
    return lambda *_, **__: output


def _agrees(
    shortcut: Callable[[], Tensor], plain: Tensor, dtype: torch.dtype = torch.float32
) -> bool:
    """Return whether a shortcut runs, and gives the plain result within rounding."""
    try:
        found = shortcut()
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception:  # Each architecture refuses a shortcut in a different way.
        return False
    if found.shape != plain.shape:
        return False
    spread = (plain.float() - plain.float().mean(-1, keepdim=True)).norm()
    return bool(
        (found - plain).float().norm() <= max(_ROUNDING, 2 * torch.finfo(dtype).eps) * spread
    )


def _sample_row(branches: list[int], first_id: int = 5) -> InputRow:
    """Return made-up pieces, with a question at each of the last two positions."""
    ids = [first_id + position % 7 for position in range(len(branches))]
    questions = [Question(position, 0, 0) for position in range(len(ids) - 2, len(ids))]
    return InputRow(ids, [True] * len(ids), questions, 0, branches if any(branches) else None)


def _second_sentence(row: InputRow) -> InputRow:
    """Return a sample row's second sentence alone."""
    ids = [piece for piece, branch in zip(row.ids, row.branches or (), strict=True) if branch != 1]
    questions = [Question(position, 0, 0) for position in range(len(ids) - 2, len(ids))]
    return InputRow(ids, [True] * len(ids), questions, 0)
