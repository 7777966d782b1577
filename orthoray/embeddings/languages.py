"""Telling a model which language it reads.

mBART and its kin get a tag from their tokenizer, XLM adds an embedding to each piece, and X-MOD has
a module for each language. None of them is left to its default, which is English or nothing.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from orthoray.support.errors import InputError, unknown

_MOST_LISTED = 12


class MissingLanguageError(InputError):
    """The model takes a language, and was given none."""


def known_languages(network: Any, tokenizer: Any) -> list[str]:
    """Return the codes that a model can be told. There are none if it takes no language."""
    if hasattr(network, "set_default_language"):
        return list(network.config.languages)
    if hasattr(network, "lang_embeddings"):
        return list(_embedding_rows(network))
    return _tags(tokenizer)


def check_language(language: str | None, known: Sequence[str]) -> None:
    if language is None and known:
        listed = ", ".join(known[:_MOST_LISTED]) + ", …" * (len(known) > _MOST_LISTED)
        raise MissingLanguageError(f"language: this model needs one; add the key, one of {listed}")
    if language is not None and not known:
        raise InputError("language: this model is told no language; remove the key")
    if language is not None and language not in known:
        raise InputError(f"language: {unknown('language', language, known)}")


def tell_tokenizer(tokenizer: Any, language: str | None) -> None:
    if language is None:
        return
    if tags := _tags(tokenizer):
        check_language(language, tags)
        tokenizer.src_lang = language
    elif hasattr(tokenizer, "lang_with_custom_tokenizer"):
        # XLM's rules for each language can be chosen only here: its public methods use English.
        tokenizer._tokenize = partial(tokenizer._tokenize, lang=language)


def tell_network(network: Any, language: str | None) -> None:
    if language is None:
        return
    if hasattr(network, "set_default_language"):
        network.set_default_language(language)
    elif hasattr(network, "lang_embeddings"):
        hook = partial(_with_language, _embedding_rows(network)[language])
        network.register_forward_pre_hook(hook, with_kwargs=True)


def _with_language(row: int, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    ids = args[0] if args else kwargs["input_ids"]
    return args, kwargs | {"langs": ids.new_full(ids.shape, row)}


def _embedding_rows(network: Any) -> dict[str, int]:
    """Return each language's embedding. Where the configuration names none, they are numbered."""
    numbered = {str(row): row for row in range(network.config.n_langs)}
    return getattr(network.config, "lang2id", None) or numbered


def _tags(tokenizer: Any) -> list[str]:
    if not hasattr(tokenizer, "src_lang"):
        return []
    tags = sorted(set(map(str, tokenizer.all_special_tokens)) | set(tokenizer.get_added_vocab()))
    return [tag.strip("_") for tag in tags if not tag.startswith(("<", "["))]
