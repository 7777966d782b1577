"""The MLflow database in an output folder. It may hold a user's runs, so it is never removed."""

import fcntl
import sqlite3
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from orthoray.output.derived import DATABASE, DerivedFiles
from orthoray.output.folder import OutputFolder
from orthoray.support.errors import InputError
from orthoray.support.files import cache_root
from orthoray.support.ownership import by_name, guarded_cache, starting_with
from orthoray.support.progress import say

_is_sqlite = starting_with(b"SQLite format 3\0")


def uri_of(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


class WorkingDatabase:
    """The file that MLflow opens for a folder's database.

    SQLite needs locks, which some cluster file systems lack. There it is a copy on a local disk.
    """

    def __init__(self, folder: OutputFolder, database: Path) -> None:
        self._folder = folder
        self._database = database
        self._local: TemporaryDirectory[str] | None = None
        self.path = database
        if not _has_locks(database):
            self._local = TemporaryDirectory(prefix="orthoray-mlflow-")
            self.path = Path(self._local.name, database.name)
            _copy(database, self.path)

    @property
    def is_copy(self) -> bool:
        return self._local is not None

    def save(self) -> None:
        """Bring the folder's database up to date with the copy, if there is one."""
        if self.is_copy:
            self._folder.guarded.write(self._database, self.path.read_bytes(), by_name)


def database_of(folder: OutputFolder) -> Path:
    """Return the database that this MLflow is to use.

    A newer MLflow migrates a database that it opens, and this one can then no longer read it. That
    file is left to the newer one, and a second database mirrors the folder.
    """
    usual = folder.path / DATABASE
    folder.guarded.check(usual, by_name)
    revision = _revision(usual)
    if revision in (None, _revision(_cached_database())) or revision in _known_revisions():
        return usual
    return folder.path / f"mlflow-{version('mlflow')}.db"


def prepared_database(folder: OutputFolder) -> Path:
    """Return the folder's database, after making sure that it is sound and that MLflow reads it."""
    database = database_of(folder)
    if database.name != DATABASE:
        say(
            f"A newer MLflow has opened {folder.path / DATABASE}, so the results are mirrored in "
            f"{database.name}. To see runs that you added to {DATABASE}, upgrade MLflow."
        )
    DerivedFiles(folder.guarded).claim(database.name)
    for suffix in ("-journal", "-wal", "-shm"):
        folder.guarded.check(database.with_name(database.name + suffix), by_name)
    if database.exists() and not _is_sound(database):
        aside = folder.guarded.set_aside(database, "damaged")
        say(f"{database} was damaged, and is made again. The old file is now {aside.name}.")
    if not database.exists():
        folder.guarded.write(database, empty_database(), by_name)
    elif database.stat().st_nlink > 1 or not _is_current(database):
        _replace_by_current_copy(folder, database)
    return database


def empty_database() -> bytes:
    """Return an empty MLflow database.

    It is kept in the cache, since MLflow builds one slowly, and in steps that a kill breaks.
    """
    from mlflow import MlflowClient

    cache = guarded_cache()
    cached = _cached_database()
    with cache.lock(cache_root() / f"{cached.parent.name}.lock"):
        if _is_sound(cached) and not _has_runs(cached):
            return cached.read_bytes()
        with TemporaryDirectory(prefix="orthoray-mlflow-") as scratch:
            MlflowClient(uri_of(Path(scratch, DATABASE))).search_experiments()
            content = Path(scratch, DATABASE).read_bytes()
        with suppress(InputError):  # If a user's file has that name, only time is lost.
            cache.write(cached, content, lambda path: _is_sqlite(path) and not _has_runs(path))
    return content


def _cached_database() -> Path:
    return cache_root() / f"mlflow-{version('mlflow')}" / DATABASE


def _replace_by_current_copy(folder: OutputFolder, database: Path) -> None:
    """Migrate a copy of the database to this MLflow's schema, and replace the database by it.

    A kill leaves the old one whole. Another folder that has a hard link to it keeps it as it was.
    """
    from mlflow.store.db.utils import _upgrade_db
    from sqlalchemy import NullPool, create_engine

    with TemporaryDirectory(prefix="orthoray-mlflow-") as scratch:
        copy = Path(scratch, database.name)
        _copy(database, copy)
        _upgrade_db(create_engine(uri_of(copy), poolclass=NullPool))
        folder.guarded.write(database, copy.read_bytes(), by_name)


def _copy(database: Path, new_file: Path) -> None:
    with closing(_connect(database)) as source, closing(sqlite3.connect(new_file)) as target:
        source.backup(target)


def _has_locks(database: Path) -> bool:
    """Return whether the database's file system has the locks that SQLite takes."""
    with suppress(OSError), database.open("rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_UN)
        except OSError:
            return False
    return True


def _connect(database: Path) -> sqlite3.Connection:
    options = "mode=rw" if _has_locks(database) else "mode=rw&nolock=1"
    return sqlite3.connect(f"{database.absolute().as_uri()}?{options}", 20, uri=True)


def _first_value(database: Path, query: str) -> object:
    """Return the first value that the query gives, or None if the file cannot answer it."""
    with suppress(sqlite3.DatabaseError, UnicodeError), closing(_connect(database)) as connection:
        return (connection.execute(query).fetchone() or [None])[0]
    return None


def _is_sound(database: Path) -> bool:
    """Return whether the file is an SQLite database with MLflow's runs and no broken page."""
    try:
        with closing(_connect(database)) as connection:
            connection.execute("select 1 from runs limit 1")
            return bool(connection.execute("pragma integrity_check").fetchone() == ("ok",))
    except (sqlite3.DatabaseError, UnicodeError) as error:
        return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY


def _has_runs(database: Path) -> bool:
    return _first_value(database, "select 1 from runs limit 1") is not None


def _revision(database: Path) -> object:
    """Return the name of the last migration that the database has been through."""
    return _first_value(database, "select version_num from alembic_version")


def _is_current(database: Path) -> bool:
    revision = _revision(database)
    return revision in (None, _revision(_cached_database())) or revision == _known_revisions()[0]


def _known_revisions() -> list[str]:
    """Return the names of this MLflow's migrations, the latest first."""
    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config

    scripts = ScriptDirectory.from_config(_get_alembic_config(""))
    return [script.revision for script in scripts.walk_revisions()]
