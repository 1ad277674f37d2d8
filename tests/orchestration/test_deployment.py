"""The chart before a real API server, its TLS on a real Dask cluster, and the Compose file."""

import base64
import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack
from importlib.metadata import files
from pathlib import Path
from urllib.request import urlopen

import pytest
import yaml
from distributed import Client, Security

from archives import MORNING
from services import BIN, HOST, free_ports, is_listening, running, wait_for
from stillery.api import STAGES

ROOT = Path(__file__).parents[2]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")


def call(*command, **options):
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, timeout=120, **options)


def output(*command, **options):
    result = call(*command, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def render(*values):
    settings = [f"--set={value}" for value in values]
    chart = ROOT / "infra/chart"
    return output(program("helm"), "template", "lab", chart, "--kubeconfig", os.devnull, *settings)


def by_kind(manifests):
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(manifests) if manifest}


@pytest.fixture(scope="module")
def dry_run(tmp_path_factory):
    """Applies manifests, strictly and without effect, to an API server that has Dask's CRDs."""
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    port, *etcd_ports = free_ports(3)
    clients, peers = (f"http://{HOST}:{free}" for free in etcd_ports)
    etcd = [program("etcd"), "--listen-client-urls", clients, "--advertise-client-urls", clients]
    server = [
        *(program("kube-apiserver"), f"--etcd-servers={clients}", f"--secure-port={port}"),
        *(f"--bind-address={HOST}", f"--advertise-address={HOST}", "--cert-dir=."),
        *("--endpoint-reconciler-type=none", "--token-auth-file=tokens.csv"),
        *("--service-account-key-file=key", "--service-account-signing-key-file=key"),
        *(f"--service-account-issuer=https://{HOST}", "--service-cluster-ip-range=10.0.0.0/24"),
        "--disable-admission-plugins=ServiceAccount",
    ]
    kubectl = [
        *(program("kubectl"), f"--kubeconfig={os.devnull}", f"--server=https://{HOST}:{port}"),
        *(f"--certificate-authority={folder}/apiserver.crt", f"--token={token}"),
        f"--cache-dir={folder}/cache",
    ]
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    output("openssl", "genrsa", "-out", folder / "key", 2048)
    crds = next(file for file in files("dask-kubernetes") if file.parent.name == "crds").locate()
    with (
        running([*etcd, "--listen-peer-urls", peers], folder / "etcd.log"),
        running(server, folder / "server.log"),
    ):
        wait_for(lambda: call(*kubectl, "get", "--raw", "/readyz").returncode == 0, pause=0.5)
        output(*kubectl, "apply", "--server-side", "--filename", crds.parent)
        output(*kubectl, "wait", "--for", "condition=established", "crd", "--all")
        apply = [*kubectl, "create", "--dry-run=server", "--validate=strict", "--filename", "-"]
        yield lambda manifests: call(*apply, input=manifests)


@pytest.mark.parametrize(
    ("values", "kinds"),
    [
        ("env.AWS_REGION=eu-west-1", {"DaskAutoscaler", "Secret"}),
        (
            "workers.cpu.replicas=2,autoscaling.enabled=false,credentialsSecret=keys",
            {"DaskWorkerGroup", "Secret"},
        ),
        (
            "workers.gpu.replicas=0,workers.cpu.replicas=2,tlsSecret=ours,serviceAccountName=role",
            {"DaskAutoscaler"},
        ),
    ],
)
def test_kubernetes_accepts_the_chart_and_its_pods(dry_run, values, kinds):
    manifests = render(values)
    assert by_kind(manifests).keys() == kinds | {"DaskCluster", "NetworkPolicy"}
    # Inside a custom resource a pod is only checked against a schema.
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": part["spec"]}
        for name, part in by_kind(manifests)["DaskCluster"]["spec"].items()
    ]
    result = dry_run(f"{manifests}\n---\n{yaml.safe_dump_all(pods)}")
    assert result.returncode == 0, result.stderr


def test_kubernetes_rejects_a_misspelt_field(dry_run):
    result = dry_run(render().replace("nodeSelector", "nodeSelecter"))
    assert result.returncode != 0
    assert "nodeSelecter" in result.stderr


def test_no_clients_admits_nobody_rather_than_everybody():
    policy = by_kind(render("networkPolicy.clients=null"))["NetworkPolicy"]
    assert all(rule["from"] for rule in policy["spec"]["ingress"])


def test_the_charts_scheduler_and_worker_speak_only_tls(tmp_path):
    manifests = by_kind(render())
    for name, content in manifests["Secret"]["data"].items():
        (tmp_path / name).write_bytes(base64.b64decode(content))
    port, http_port = free_ports(2)
    address = f"tls://{HOST}:{port}"
    on_loopback = {
        "scheduler": ["--port", port, "--dashboard-address", f"{HOST}:{http_port}"],
        "worker": ["--dashboard-address", f"{HOST}:0"],
    }
    with ExitStack() as stack:
        for part, flags in on_loopback.items():
            (container,) = manifests["DaskCluster"]["spec"][part]["spec"]["containers"]
            env = {
                variable["name"]: variable["value"].replace("/etc/dask/tls", str(tmp_path))
                for variable in container["env"]
                if variable["name"].startswith("DASK_DISTRIBUTED")
            }
            words = [
                word.replace("$(DASK_SCHEDULER_ADDRESS)", address) for word in container["args"]
            ]
            command = [BIN / words[0], *words[1:], "--host", HOST, *flags]
            stack.enter_context(running(command, tmp_path / f"{part}.log", os.environ | env))
        wait_for(lambda: is_listening(port))
        authority = {"tls_ca_file": str(tmp_path / "ca.crt"), "require_encryption": True}
        identity = {
            "tls_client_cert": f"{tmp_path}/tls.crt",
            "tls_client_key": f"{tmp_path}/tls.key",
        }
        with Client(address, security=Security(**authority, **identity)) as client:
            assert client.submit(abs, -3).result(60) == 3
        with pytest.raises(OSError):
            Client(f"tcp://{HOST}:{port}", timeout=1)
        with urlopen(f"http://{HOST}:{http_port}/api/v1/adaptive_target", timeout=30) as answer:
            assert "workers" in json.load(answer)


def test_compose_needs_passwords_and_publishes_only_on_loopback(tmp_path):
    (infra := tmp_path / "infra").mkdir()
    shutil.copy(ROOT / "infra/compose.yaml", infra)
    config = [program("docker-compose"), "--profile", "*", "config", "--format", "json"]
    place = {"cwd": infra, "env": {"ARCHIVE": str(tmp_path), "HOME": str(tmp_path)}}
    assert "run make infra/.env" in call(*config, **place).stderr
    output("make", "--file", ROOT / "Makefile", "infra/.env", cwd=tmp_path)
    services = json.loads(output(*config, **place))["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {(port["host_ip"], port["target"]) for port in ports} == {(HOST, 8080), (HOST, 8333)}


def test_the_stages_run_without_what_the_airflow_image_leaves_out(archive, store, options):
    listed = output(sys.executable, "containers/requirements.py", "airflow", cwd=ROOT)
    assert "apache-airflow" in listed and "torch" not in listed
    archive.clip(MORNING, 3)
    script = f"""
import sys
import stillery
source, store, model, scheduler = sys.argv[1:]
for stage in {STAGES}:
    report = stillery.run_stage(stage, "night", source, store, model=model, scheduler=scheduler)
print(report["extracted"], *sys.modules.keys() & {{"timm", "torch", "torchvision", "transformers"}})
"""
    arguments = [archive.root, store, options["model"], options["scheduler"]]
    assert output(sys.executable, "-c", script, *arguments).strip() == "3"
