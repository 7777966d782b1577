"""The gold targets of a file's sentences for a saved probe, made as the probe's job made them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, cast

from orthoray.corpus.formats import read_sentences
from orthoray.corpus.sentence import Sentence
from orthoray.corpus.split_files import split_of
from orthoray.corpus.treebank import with_brackets
from orthoray.datasets.targets import Targets, needs_wordnet, structures_of
from orthoray.probes.probe import Probe
from orthoray.structures.needs import lack_of_annotation
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.structures.registry import structure_of
from orthoray.structures.structure import LexicalPairs
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath
from orthoray.support.progress import say


class ScoredFile(NamedTuple):
    """A file that a probe is to be scored on, and what the user has given with it."""

    probe: Probe
    path: Path
    treebank: str | None = None
    wordnet: AnyPath | None = None
    brackets: AnyPath | None = None

    def read(self) -> list[Sentence]:
        """Return the file's sentences. If the probe needs brackets, by default its job's serve."""
        sentences = read_sentences(self.path)
        if self.brackets is not None:
            return self._with_brackets(sentences, str(self.brackets))
        needs_them = any("phrases" in s.needs for s in structures_of(self.probe.objectives))
        if needs_them and all(sentence.phrases is None for sentence in sentences):
            of_job = self.probe.origin.get("brackets", {})
            name = self._treebank_name()
            for source in [of_job[name]] if name in of_job else of_job.values():
                with suppress(InputError):  # They are of other sentences, or are not here.
                    return self._with_brackets(sentences, source)
        return sentences

    def _with_brackets(self, sentences: list[Sentence], source: str) -> list[Sentence]:
        matched, note = with_brackets({"test": sentences}, source)
        if any(sentence.phrases is None for sentence in matched["test"]):
            say(f"{self.path}: its brackets are from {note}.")
        return matched["test"]

    def objectives(self, sentences: Sequence[Sentence]) -> list[str]:
        """Return the probe's objectives, less those for a kind of tree that the file lacks."""
        lacks = {
            s.name: lack_of_annotation(s, sentences) for s in structures_of(self.probe.objectives)
        }
        served = [name for name in self.probe.objectives if not lacks[structure_of(name).name]]
        for structure, cause in lacks.items():
            if cause and not served:
                raise _refusal(self.path, f"cannot serve the {structure}_ objectives: {cause}")
            if cause:
                say(f"{self.path}: is not scored on the {structure}_ objectives: {cause}.")
        return served

    def targets(
        self,
        sentences: list[Sentence],
        objectives: Sequence[str],
        training: tuple[Path, list[Sentence]] | None = None,
    ) -> Targets:
        """Return the sentences' targets as a test split, with any labels that the probe reads.

        `training` is another file with its sentences, on which a new probe is to be trained.
        """
        origin = self.probe.origin
        structures = structures_of(objectives)
        files = {"train": training} if training else {}
        files["test"] = self.path, sentences
        return Targets(
            {split: of_file for split, (_, of_file) in files.items()},
            [name for name in self.probe.settings.targets if structure_of(name) in structures],
            cast(LexicalPairs, origin.get("lexical_pairs", "same_pos")),
            self._open_wordnet() if needs_wordnet(objectives) else None,
            lambda split, problem: _refusal(files[split][0], problem),
            None if training else split_of(self.path, origin.get("treebank")),
            None if training else origin.get("summaries"),
        )

    def _treebank_name(self) -> str:
        """Return the job's treebank whose language the file is in, or "" if that is not known."""
        only = self.probe.treebanks[0] if len(self.probe.treebanks) == 1 else ""
        return self.treebank or self.probe.origin.get("adapted_to") or only

    def _open_wordnet(self) -> OpenWordnet | None:
        of_job = self.probe.origin.get("wordnets", {})
        if of_job and not (self.wordnet or self._treebank_name()):
            raise InputError(
                f"this probe's treebanks ({', '.join(sorted(self.probe.treebanks))}) have "
                "different wordnets; name the file's language with --treebank, or give --wordnet"
            )
        path = self.wordnet or of_job.get(self._treebank_name())
        return OpenWordnet(Path(path)) if path else None


def _refusal(path: Path, problem: str) -> InputError:
    return InputError(f"{path}: {problem}; use another file or probe")
