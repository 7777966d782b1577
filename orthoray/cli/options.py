"""The arguments and options that the commands on a saved probe share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orthoray.plan.execution import Device

ProbeFolder = Annotated[Path, Argument(metavar="PROBE_DIR", help="A trial's folder.")]
MovedModel = Annotated[str | None, Option(help="Where the probe's model is now, if it has moved.")]
TreebankName = Annotated[
    str | None, Option(help="The treebank whose rotation is used, if the probe has several.")
]
OnDevice = Annotated[Device, Option(help="Where to compute. auto takes a GPU if there is one.")]
Language = Annotated[str | None, Option(help="The text's language, if the model is told one.")]
OtherModel = Annotated[
    bool, Option("--other-model", help="Go on if the model is not the one that the probe knows.")
]
AllowUnknown = Annotated[
    bool, Option("--allow-unknown", help="Go on if much of the text is only the unknown piece.")
]
Plugins = Annotated[
    list[str] | None, Option(help="A plugin to run, for the probe's source, structure or readout.")
]
