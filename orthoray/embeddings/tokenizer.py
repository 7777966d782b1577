"""A model's tokenizer, with the pieces that the checkpoint's own files describe.

transformers builds a tokenizer from a class, which has its own normaliser, pre-tokenizer and
defaults. Those are put back to what the files say, and randomness saved from training is removed.
"""

import json
import unicodedata
from itertools import pairwise
from pathlib import Path
from typing import Any

from orthoray.embeddings.folders import Folders, has_vocabulary
from orthoray.embeddings.languages import tell_tokenizer
from orthoray.embeddings.library import load_config, reading
from orthoray.support.errors import InputError
from orthoray.support.files import digest

_SAMPLE = "The McCoys' naïve dog, aged 1984½, wasn't re-reading Ἰλιάς, Война or 源氏物語."
_SAMPLED_PIECES = 2000
_SHARE_OF_A_HABIT = 0.01
"""A vocabulary keeps capitals, or accents, if this share of its pieces has one."""
_SHARE_OF_TIES = 0.05
"""Two libraries may choose differently between equally likely ways to cut so many words."""


def load_tokenizer(model: Path | Folders, language: str | None = None) -> Any:
    folders = Folders.of(model)
    tokenizer = plain_tokenizer(folders)
    file = folders.tokenizer / "tokenizer.json"
    with reading("tokenizer", folders.tokenizer):
        # A class without a fast version, such as PhoBERT's, has files of its own.
        if tokenizer.is_fast and file.is_file():
            _follow_file(tokenizer, file)
        else:
            if settings := _unstated_settings(tokenizer, folders.tokenizer):
                tokenizer = plain_tokenizer(folders, **settings)
            _check_sentencepiece(tokenizer)
        tell_tokenizer(tokenizer, language)
    return tokenizer


def plain_tokenizer(folders: Folders, **settings: Any) -> Any:
    """Return the tokenizer as transformers builds it."""
    folder = folders.tokenizer
    no_files = InputError(f"model: {folder} has no tokenizer files; save the tokenizer there too")
    if folder != folders.weights:
        settings["config"] = load_config(folders.weights)
    try:
        with reading("tokenizer", folder) as library:
            tokenizer = library.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False, **settings
            )
    except InputError:
        if has_vocabulary(folder):
            raise
        raise no_files from None
    # Without its files, transformers may build a tokenizer that knows only special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise no_files
    return tokenizer


def is_random(tokenizer: Any) -> bool:
    """Return whether a tokenizer draws its pieces at random, by BPE dropout or by sampling."""
    if tokenizer.is_fast:
        return bool(getattr(tokenizer.backend_tokenizer.model, "dropout", None))
    return bool((getattr(tokenizer, "sp_model_kwargs", None) or {}).get("enable_sampling"))


def tokenizer_digest(tokenizer: Any) -> str:
    """Return a name for what a tokenizer does, from a sample of its vocabulary and of its work."""
    pieces = tokenizer(_SAMPLE, add_special_tokens=False)["input_ids"]
    return digest([len(tokenizer), _sampled_pieces(tokenizer), pieces])


def _sampled_pieces(tokenizer: Any) -> list[str]:
    size = tokenizer.vocab_size
    ids = range(0, size, max(1, size // _SAMPLED_PIECES))
    return list(filter(None, tokenizer.convert_ids_to_tokens(list(ids))))


def _follow_file(tokenizer: Any, file: Path) -> None:
    """Give the tokenizer the file's steps. Its added and special tokens stay as they are."""
    from tokenizers import Tokenizer

    saved = Tokenizer.from_file(str(file))
    backend = tokenizer.backend_tokenizer
    backend.normalizer = saved.normalizer
    backend.pre_tokenizer = saved.pre_tokenizer
    backend.model = saved.model
    if is_random(tokenizer):
        backend.model.dropout = None
    for piece in tokenizer("")["input_ids"]:
        added = tokenizer.convert_ids_to_tokens(piece)
        in_file = saved.id_to_token(piece)
        if in_file not in (None, added):
            raise InputError(
                f"model: piece {piece} is {in_file!r} in {file}, and {added!r} to "
                f"{type(tokenizer).__name__}; save the model's own tokenizer there again"
            )


def _unstated_settings(tokenizer: Any, folder: Path) -> dict[str, Any]:
    """Return settings against sampling, and against defaults that the vocabulary contradicts."""
    settings: dict[str, Any] = {"sp_model_kwargs": {}} if is_random(tokenizer) else {}
    stated = _stated_settings(folder)
    if not getattr(tokenizer, "do_lower_case", False) or "do_lower_case" in stated:
        return settings
    special = set(tokenizer.all_special_tokens)
    pieces = [p for p in _sampled_pieces(tokenizer) if p not in special and p[0] not in "[<"]
    enough = max(1, _SHARE_OF_A_HABIT * len(pieces))
    if sum(piece != piece.lower() for piece in pieces) >= enough:
        settings["do_lower_case"] = False
    if sum(map(_has_accent, pieces)) >= enough:  # BERT's and ALBERT's names for one setting.
        accents = {"strip_accents": False, "keep_accents": True}
        settings |= {key: value for key, value in accents.items() if key not in stated}
    return settings


def _stated_settings(folder: Path) -> set[str]:
    file = folder / "tokenizer_config.json"
    return set(json.loads(file.read_bytes())) if file.is_file() else set()


def _has_accent(piece: str) -> bool:
    return any(unicodedata.category(char) == "Mn" for char in unicodedata.normalize("NFD", piece))


def _check_sentencepiece(tokenizer: Any) -> None:
    """Raise InputError if transformers' conversion of a SentencePiece file cuts words otherwise."""
    import sentencepiece

    file = getattr(tokenizer, "vocab_file", None)
    if not tokenizer.is_fast or not str(file).endswith(".model"):
        return
    try:
        saved = sentencepiece.SentencePieceProcessor(model_file=str(file))
    except (OSError, RuntimeError):  # tiktoken's files end in .model too.
        return
    # Words made of two pieces each, in letters that no class's normaliser changes.
    parts = [piece.lstrip("▁") for piece in _sampled_pieces(tokenizer)]
    parts = [part for part in parts if part.isascii() and part.isalpha() and part.islower()]
    words = [first + second for first, second in pairwise(parts)]
    cuts = {word: (tokenizer.tokenize(word), saved.encode_as_pieces(word)) for word in words}
    others = [(word, *both) for word, both in cuts.items() if both[0] != both[1]]
    if len(others) > _SHARE_OF_TIES * len(cuts):
        word, by_class, by_file = others[0]
        raise InputError(
            f"model: {type(tokenizer).__name__} cuts {word!r} into {by_class}, and {file} into "
            f"{by_file}; "
            "put the model's tokenizer.json beside it, or name its class in tokenizer_config.json"
        )
