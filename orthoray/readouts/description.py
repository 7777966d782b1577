"""What is stored about a readout, so that results can be read without the plugin that has it."""

from dataclasses import dataclass

from orthoray.readouts.targets import ReadsTargets, TargetKind


@dataclass(frozen=True)
class ReadoutDescription(ReadsTargets):
    """The last three fields are empty for a built-in readout."""

    name: str
    targets: TargetKind
    metric: str
    """The metric by which layers and settings are chosen."""
    plugin: str = ""
    """The name of the file or module that registered the readout. Nothing ever runs it by this."""
    code: str = ""
    """A hash of the readout's code."""
    python: str = ""
    """The minor version of Python under which that hash was taken."""

    def differs_from(self, other: "ReadoutDescription") -> bool:
        """Return whether the two are known to be different readouts.

        Hashes that were taken under different versions of Python cannot be compared.
        """
        has_other_code = self.python == other.python and self.code != other.code
        return has_other_code or self.targets != other.targets
