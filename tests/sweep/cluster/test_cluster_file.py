import ast
import gzip
import shutil
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
from types import SimpleNamespace

import botocore.session
import jsonschema
import pytest
import yaml
from botocore.validate import validate_parameters
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from ray.autoscaler._private.util import prepare_config, validate_config

from scripts import cluster_image, cluster_pins
from tests.helpers import ROOT


def test_the_cluster_file_passes_rays_validation_with_safe_defaults(monkeypatch):
    monkeypatch.chdir(ROOT)
    config = prepare_config(yaml.safe_load((ROOT / "cluster/gpu.yaml").read_text()))
    validate_config(config)
    merged = str(config)
    assert "0.0.0.0" not in merged
    assert "ray-wheels" not in merged
    assert config["available_node_types"]["gpu"]["min_workers"] == 0


def test_the_clusters_files_have_the_tested_releases():
    for path, text in cluster_pins.pinned_files().items():
        assert path.read_text() == text, "run `make pins`"
        assert cluster_pins.tested_releases()["ray"] in text


def refusing_unknown_fields(schema):
    """Kubernetes drops or refuses a field that the schema lacks, and JSON Schema allows it."""
    if "properties" in schema:
        fields = {
            name: refusing_unknown_fields(part) for name, part in schema["properties"].items()
        }
        return schema | {"properties": fields, "additionalProperties": False}
    if "items" in schema:
        return schema | {"items": refusing_unknown_fields(schema["items"])}
    return schema


def test_the_ray_job_passes_kuberays_schema(data):
    with gzip.open(data / "kuberay/ray.io_rayjobs.yaml.gz") as file:
        definition = yaml.load(file, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    [version] = (version for version in definition["spec"]["versions"] if version["name"] == "v1")
    validator = jsonschema.Draft4Validator(
        refusing_unknown_fields(version["schema"]["openAPIV3Schema"])
    )
    job, _ = yaml.safe_load_all((ROOT / "cluster/kubernetes.yaml").read_text())
    assert (job["apiVersion"], job["kind"]) == ("ray.io/v1", definition["spec"]["names"]["kind"])
    validator.validate(job)
    job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["volume"] = []
    with pytest.raises(jsonschema.ValidationError, match="'volume' was unexpected"):
        validator.validate(job)


def test_the_ray_job_has_a_token_gpus_and_a_lasting_disk():
    job, claim = yaml.safe_load_all((ROOT / "cluster/kubernetes.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    pod = cluster["headGroupSpec"]["template"]["spec"]
    [head], [workers] = pod["containers"], cluster["workerGroupSpecs"]
    [volume] = (volume for volume in pod["volumes"] if "persistentVolumeClaim" in volume)
    [disk] = (
        mount["mountPath"] for mount in head["volumeMounts"] if mount["name"] == volume["name"]
    )
    variables = {variable["name"]: variable.get("value") for variable in head["env"]}
    assert volume["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert f"--out {disk}/" in job["spec"]["entrypoint"]
    assert variables["ORTHORAY_CACHE"].startswith(disk) and variables["HF_HOME"].startswith(disk)
    assert cluster["authOptions"] == {"mode": "token"}
    assert workers["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]


def test_the_dockerfile_copies_all_that_an_install_reads():
    lines = (ROOT / "cluster/Dockerfile").read_text().splitlines()
    words = [word for line in lines if line.startswith("COPY") for word in line.split()[1:-1]]
    copied = {word for word in words if not word.startswith("--")}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert copied >= {
        "pyproject.toml",
        project["name"],
        project["readme"],
        *project["license-files"],
    }
    assert all((ROOT / name).exists() for name in copied)


def test_every_node_gets_an_image_id_in_a_request_that_ec2s_own_model_accepts(
    tmp_path, monkeypatch
):
    aws, path = (
        botocore.session.get_session(),
        Path(shutil.copy(ROOT / "cluster/gpu.yaml", tmp_path)),
    )

    def check(service, operation, request):
        validate_parameters(
            request, aws.get_service_model(service).operation_model(operation).input_shape
        )

    def get_parameter(**request):
        check("ssm", "GetParameter", request)
        return {"Parameter": {"Value": "ami-0123abcd"}}

    monkeypatch.setattr(
        "boto3.client", lambda *_, **__: SimpleNamespace(get_parameter=get_parameter)
    )
    cluster_image.pin_image(path)
    monkeypatch.setattr("boto3.client", None)
    assert cluster_image.pin_image(path) == "ami-0123abcd", "a pinned image stays"
    for node in yaml.safe_load(path.read_text())["available_node_types"].values():
        assert node["node_config"]["ImageId"] == "ami-0123abcd"
        check("ec2", "RunInstances", node["node_config"] | {"MinCount": 1, "MaxCount": 1})


def test_every_library_that_the_package_imports_is_declared_with_a_least_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {
        r.name for r in map(Requirement, project["dependencies"]) if ">=" in str(r.specifier)
    }
    nodes = [
        n for path in ROOT.glob("orthoray/**/*.py") for n in ast.walk(ast.parse(path.read_text()))
    ]
    modules = {n.module for n in nodes if isinstance(n, ast.ImportFrom)}
    modules |= {alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names}
    libraries = (
        {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"orthoray"}
    )
    owners = packages_distributions()
    assert [
        name for name in libraries if not declared & set(map(canonicalize_name, owners[name]))
    ] == []
