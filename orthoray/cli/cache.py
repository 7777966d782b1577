"""`orthoray cache`."""

from datetime import datetime, timedelta
from typing import Annotated

from typer import Context, Option, Typer

from orthoray.support.errors import InputError

app = Typer(invoke_without_command=True, rich_markup_mode=None)


@app.callback()
def _cache(context: Context) -> None:
    if context.invoked_subcommand is None:
        list_cache()


@app.command("list")
def list_cache() -> None:
    """List the cached vectors and gold targets."""
    from orthoray.embeddings.housekeeping import list_entries
    from orthoray.structures import cache as gold_cache
    from orthoray.support.files import cache_root, size_text

    entries = list_entries()
    for entry in entries:
        print(entry)
    if gold := gold_cache.stored_bytes():
        print(f"Gold targets: {size_text(gold)}")
    print(f"{size_text(gold + sum(entry.bytes for entry in entries))} in {cache_root()}")


@app.command()
def prune(
    older_than: Annotated[
        float | None,
        Option(min=0, metavar="DAYS", help="Remove only what has not been used for this long."),
    ] = None,
    model: Annotated[
        str | None,
        Option(help="Remove only the vectors of this model, by the name that is listed."),
    ] = None,
    everything: Annotated[bool, Option("--all", help="Remove every entry.")] = False,
) -> None:
    """Remove cached vectors and gold targets. Those that a run is using stay."""
    from orthoray.embeddings import housekeeping
    from orthoray.structures import cache as gold_cache

    if older_than is None and model is None and not everything:
        raise InputError("say what to prune: --older-than DAYS, --model NAME or --all")
    in_use = set()
    for entry in housekeeping.list_entries():
        idle_days = (datetime.now() - entry.last_used) / timedelta(days=1)
        if idle_days >= (older_than or 0) and model in (None, entry.model):
            # Finding out that a model is in use can take half a minute, so it is done once.
            if entry.folder.parent in in_use or not housekeeping.prune(entry):
                in_use.add(entry.folder.parent)
            print("In use, so kept:" if entry.folder.parent in in_use else "Removed", entry)
    if model is None:
        gold_cache.prune(older_than or 0)
