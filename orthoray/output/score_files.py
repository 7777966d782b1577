"""The records in an output folder that hold probes and scores, and say what did not finish.

trials/<trial>/             probe.safetensors, probe.json and scores.json
pairs/<trial>.json          the UAS of a distance trial together with its separate depth trial
transfers/<name>.json       a trial's scores on a treebank that it has not seen
baselines/<name>.json       the scores of a baseline, such as word order
unfinished/<name>.json      why some work failed, or where a search stopped a trial

Beside each JSON file of scores, a safetensors file of the same name has them by sentence. Every
record is named by a hash, so a file of that name is orthoray's even when it is damaged.
"""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from orthoray.output import sentence_files
from orthoray.output.records import (
    Rows,
    ScoresRecord,
    Standings,
    StoredPair,
    StoredRows,
    StoredScores,
    StoredUnfinished,
    UnfinishedRecord,
)
from orthoray.output.sentence_files import BySplit
from orthoray.probes.card import card_text, is_card, read_card
from orthoray.probes.settings import Origin
from orthoray.storage.documents import DocumentKind
from orthoray.storage.score_records import (
    BASELINE_SCORES,
    PAIR_SCORES,
    TRANSFER_SCORES,
    TRIAL_SCORES,
    UNFINISHED,
)
from orthoray.support.files import file_digest
from orthoray.support.ownership import GuardedFolder, by_name

if TYPE_CHECKING:  # Planning reads these records, and must not wait for torch.
    from orthoray.probes.probe import Probe

RECORD_FOLDERS = "trials", "pairs", "unfinished", "transfers", "baselines"
_SCORES_TYPES = {
    key: kind for key, kind in StoredScores.__annotations__.items() if key != "treebanks"
}


def pair_name(distance_trial: str) -> str:
    """Return the name under which the failure of a pair is recorded."""
    return f"pair-{distance_trial}"


def _checksum_of_weights(card_path: Path) -> str | None:
    card = read_card(card_path.parent)
    return card["sha256"] if card else None


class ScoreFiles:
    """Reads and writes these records.

    A method whose name starts with `stored_` returns a record whatever has become of the files
    beside it. The others take work for unfinished if any file of it is absent or damaged.
    """

    def __init__(self, guarded: GuardedFolder) -> None:
        self.guarded = guarded
        self.path = guarded.root
        self._checksums: dict[Path, tuple[tuple[int, int], str | None]] = {}

    def has_trials(self) -> bool:
        """Return whether any trial has ended here, of this job or of another."""
        return (self.path / "trials").exists() or (self.path / "unfinished").exists()

    def trial_folder(self, trial: str) -> Path:
        return self.path / "trials" / trial

    def scores(self, trial: str) -> StoredScores | None:
        record = self.stored_scores(trial)
        if record is None or self.lacks_sentences(f"trials/{trial}/scores", record):
            return None
        return record if self.has_probe(trial) else None

    def stored_scores(self, trial: str) -> StoredScores | None:
        return TRIAL_SCORES.read(self.trial_folder(trial) / "scores.json", _SCORES_TYPES)

    def has_probe(self, trial: str) -> bool:
        """Return whether the trial's probe is whole, so that `Probe.load` opens it."""
        folder = self.trial_folder(trial)
        expected = self._checksum(folder / "probe.json", _checksum_of_weights)
        return expected is not None and expected == self._checksum(folder / "probe.safetensors")

    def curves(self, trial: str) -> dict[str, list[float]] | None:
        """Return a trial's losses by `step`, if its probe's card is whole."""
        card = read_card(self.trial_folder(trial))
        return card["curves"] if card else None

    def origin(self, trial: str) -> Origin | None:
        """Return what a trial's probe says that it was trained on, if its card is whole."""
        card = read_card(self.trial_folder(trial))
        return card["origin"] if card else None

    def save_origin(self, trial: str, origin: Origin) -> None:
        folder = self.trial_folder(trial)
        if (card := read_card(folder)) is not None:
            card["origin"] = origin
            self.guarded.write(folder / "probe.json", card_text(card), is_card)

    def save_trial(
        self, trial: str, probe: "Probe", scores: ScoresRecord, sentences: BySplit
    ) -> None:
        folder = self.trial_folder(trial)
        with self.guarded.scratch(folder) as scratch:
            probe.save(scratch)
            self._save_scores(scratch / "scores", TRIAL_SCORES, {**scores, "notes": []}, sentences)
            self.guarded.move_folder_in(scratch, folder, "probe.safetensors", by_name)
        self.forget_unfinished(trial)

    def pair(self, distance_trial: str, depth_trial: str) -> Rows | None:
        """Return the scores that these two trials have together."""
        record = self.stored_pair(distance_trial, depth_trial)
        if record is None or self.lacks_sentences(f"pairs/{distance_trial}", record):
            return None
        return record["rows"]

    def stored_pair(self, distance_trial: str, depth_trial: str) -> StoredPair | None:
        path = self.path / "pairs" / f"{distance_trial}.json"
        record = PAIR_SCORES.read(path, StoredPair.__annotations__)
        return record if record and record["depth_trial"] == depth_trial else None

    def save_pair(self, distance_trial: str, depth_trial: str, sentences: BySplit) -> None:
        rows = [
            (objective, split, metric, value)
            for split, scores in sentences.items()
            for (objective, metric), value in scores.values().items()
        ]
        record = {"depth_trial": depth_trial, "rows": rows, "notes": []}
        self._save_scores(self.path / "pairs" / distance_trial, PAIR_SCORES, record, sentences)
        self.forget_unfinished(pair_name(distance_trial))

    def transfer(self, name: str) -> Rows | None:
        record = self.stored_transfer(name)
        if record is None or self.lacks_sentences(f"transfers/{name}", record):
            return None
        return record["rows"]

    def stored_transfer(self, name: str) -> StoredRows | None:
        path = self.path / "transfers" / f"{name}.json"
        return TRANSFER_SCORES.read(path, StoredRows.__annotations__)

    def save_transfer(self, name: str, rows: Rows, sentences: BySplit) -> None:
        record = {"rows": rows, "notes": []}
        self._save_scores(self.path / "transfers" / name, TRANSFER_SCORES, record, sentences)
        self.forget_unfinished(name)

    def baseline(self, name: str) -> BySplit | None:
        stem = f"baselines/{name}"
        record = BASELINE_SCORES.read(self.path / f"{stem}.json", {"sentences": str})
        if record is None or self.lacks_sentences(stem, record):
            return None
        return self.sentences(stem)

    def has_lost_baseline(self, name: str) -> bool:
        """Return whether a baseline has been stored under this name, and is no longer whole."""
        return (self.path / f"baselines/{name}.json").exists() and self.baseline(name) is None

    def save_baseline(self, name: str, sentences: BySplit) -> None:
        self._save_scores(self.path / "baselines" / name, BASELINE_SCORES, {}, sentences)

    def sentences(self, stem: str) -> BySplit:
        """Return the scores by sentence beside a record that was found whole, if it has any.

        `stem` is the record's path in the output folder, without `.json`.
        """
        path = self.path / f"{stem}.safetensors"
        return sentence_files.read(path) if path.is_file() else {}

    def lacks_sentences(self, stem: str, record: StoredRows) -> bool:
        """Return whether a record had scores by sentence, which are now absent or damaged."""
        expected = record["sentences"]
        path = self.path / f"{stem}.safetensors"
        return expected is not None and self._checksum(path) != expected

    def failure(self, name: str) -> str | None:
        """Return why a trial, a pair or a transfer failed, if it did."""
        record = self._unfinished(name)
        return record["cause"] if record else None

    def stops(self, trial: str) -> dict[str, Standings]:
        """Return the trial's standings when it was stopped, for each search that stopped it."""
        record = self._unfinished(trial)
        return record["stops"] if record else {}

    def save_unfinished(self, name: str, news: UnfinishedRecord) -> None:
        stops = self.stops(name)
        if "search" in news and "standings" in news:
            stops[news["search"]] = news["standings"]
        record = StoredUnfinished(status=news["status"], cause=news.get("cause"), stops=stops)
        self.guarded.write(self._unfinished_path(name), UNFINISHED.text(record), by_name)

    def _unfinished(self, name: str) -> StoredUnfinished | None:
        return UNFINISHED.read(self._unfinished_path(name), StoredUnfinished.__annotations__)

    def forget_unfinished(self, name: str) -> None:
        self.guarded.remove(self._unfinished_path(name), by_name)

    def _unfinished_path(self, name: str) -> Path:
        return self.path / "unfinished" / f"{name}.json"

    def _save_scores(
        self, stem: Path, kind: DocumentKind, record: Mapping[str, object], sentences: BySplit
    ) -> None:
        content = sentence_files.encode(sentences)
        self.guarded.write(stem.with_name(f"{stem.name}.safetensors"), content, by_name)
        text = kind.text({**record, "sentences": hashlib.sha256(content).hexdigest()})
        self.guarded.write(stem.with_name(f"{stem.name}.json"), text, by_name)

    def _checksum(
        self, path: Path, compute: Callable[[Path], str | None] = file_digest
    ) -> str | None:
        """Return a file's checksum, which is computed again only if the file has changed."""
        if not path.is_file():
            return None
        try:
            stat = path.stat()
            version = stat.st_size, stat.st_ctime_ns
            if path not in self._checksums or self._checksums[path][0] != version:
                self._checksums[path] = version, compute(path)
        except FileNotFoundError:
            return None
        return self._checksums[path][1]
