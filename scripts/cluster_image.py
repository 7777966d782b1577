"""`python -m scripts.cluster_image CLUSTER_FILE`: write the newest host image's ID into the file.

EC2 can resolve an alias (`resolve:ssm:`) itself, but only for a caller with rights to SSM. The role
that `ray up` gives the head has none, so it could start no worker. This asks with your own rights.
"""

import re
import sys
from pathlib import Path

import boto3
import yaml
from botocore.exceptions import BotoCoreError, ClientError

ALIAS = "/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id"
_IMAGE_ID = re.compile(r"(?<=ImageId: &host )\S+")


def pin_image(path: Path) -> str:
    """Return the image's ID. One that is there stays: with another, `ray up` replaces the head."""
    text = path.read_text(encoding="utf-8")
    [image] = _IMAGE_ID.findall(text)
    if not re.fullmatch(r"ami-[0-9a-f]+", image):
        ssm = boto3.client("ssm", region_name=yaml.safe_load(text)["provider"]["region"])
        image = ssm.get_parameter(Name=ALIAS)["Parameter"]["Value"]
        path.write_text(_IMAGE_ID.sub(image, text), encoding="utf-8")
    return str(image)


if __name__ == "__main__":
    try:
        print(pin_image(Path(sys.argv[1])))
    except (BotoCoreError, ClientError) as error:
        sys.exit(f"cannot look the image up ({error}); check your AWS credentials and the region")
