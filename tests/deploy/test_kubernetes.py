"""The manifests, applied to a real API server. It has no nodes, so no pod runs."""

import json
import secrets
import shlex
import subprocess

import pytest
import yaml

from fieldgate.server.settings import Settings
from tests.deploy.programs import DEPLOY, free_ports, program, run, running
from tests.docs.pages import blocks, commands, write_file

MANIFESTS = DEPLOY / "kubernetes"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    clients, peers, port = free_ports(3)
    etcd_url, url = f"http://127.0.0.1:{clients}", f"https://127.0.0.1:{port}"
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", folder / "accounts.key", 2048)
    etcd = [
        "etcd",
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls=http://127.0.0.1:{peers}",
        f"--initial-advertise-peer-urls=http://127.0.0.1:{peers}",
        f"--initial-cluster=default=http://127.0.0.1:{peers}",
    ]
    api_server = [
        "kube-apiserver",
        f"--etcd-servers={etcd_url}",
        f"--cert-dir={folder}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        f"--token-auth-file={folder / 'tokens.csv'}",
        f"--service-account-issuer={url}",
        f"--service-account-key-file={folder / 'accounts.key'}",
        f"--service-account-signing-key-file={folder / 'accounts.key'}",
    ]
    options = [
        "--kubeconfig=/dev/null",  # never the developer's own cluster
        f"--server={url}",
        f"--token={token}",
        f"--certificate-authority={folder / 'apiserver.crt'}",
        f"--cache-dir={folder / 'cache'}",
        "--warnings-as-errors",
    ]
    program("kubectl")
    headers = {"Authorization": f"Bearer {token}"}
    with (
        running(etcd, folder / "etcd.log", f"{etcd_url}/health"),
        running(api_server, folder / "api.log", f"{url}/readyz", headers=headers),
    ):
        yield lambda *arguments, **more: run("kubectl", *options, *arguments, **more)


@pytest.mark.parametrize("overlay", ["base", "gpu"])
def test_the_manifests_meet_the_restricted_pod_standard(kubectl, overlay):
    kubectl("create", "namespace", overlay)
    kubectl("label", "namespace", overlay, "pod-security.kubernetes.io/warn=restricted")
    apply = ["apply", "--namespace", overlay, "--validate=strict", "--output=json"]
    items = json.loads(kubectl(*apply, "--kustomize", MANIFESTS / overlay))["items"]
    specs, state = (
        {item["kind"]: item["spec"] for item in items if item["metadata"]["name"] == name}
        for name in ("fieldgate", "fieldgate-state")
    )
    store_labels = state["StatefulSet"]["template"]["metadata"]["labels"]
    assert state["Service"]["selector"] == store_labels != specs["Service"]["selector"]

    pod = specs["Deployment"]["template"]
    (container,) = pod["spec"]["containers"]
    assert specs["Service"]["selector"] == pod["metadata"]["labels"]
    assert specs["PodDisruptionBudget"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert specs["HorizontalPodAutoscaler"]["minReplicas"] == 2
    assert ("nvidia.com/gpu" in container["resources"]["limits"]) == (overlay == "gpu")
    options = {entry["name"] for entry in container["env"] if "FIELDGATE_" in entry["name"]}
    assert options <= {f"FIELDGATE_{name.upper()}" for name in Settings.model_fields}

    # The server does refuse: a misspelt key, and a pod that may run as root.
    good = kubectl("kustomize", MANIFESTS / overlay)
    for old, new in [("startupProbe", "startUpProbe"), ("runAsNonRoot: true", "runAsNonRoot: no")]:
        with pytest.raises(AssertionError, match=r"startUpProbe|PodSecurity"):
            kubectl(*apply, "--dry-run=server", "--filename=-", input=good.replace(old, new))


def test_the_manuals_commands_deploy_an_image_of_your_own(kubectl, checkout):
    shown = blocks("docs/operations.md")
    write_file(dict(shown)["yaml"], checkout)
    (block,) = (text for _, text in shown if "kubectl create" in text)
    for name, *arguments in map(shlex.split, commands(block)):
        if name == "kubectl":
            kubectl(*arguments, cwd=checkout)
        else:
            run(name, *arguments, cwd=checkout)
    deployment = kubectl("get", "deployment", "fieldgate", "--output=json")
    assert '"image": "YOUR_REGISTRY/fieldgate:0.2.0"' in deployment
    keys = json.loads(kubectl("get", "secret", "fieldgate-keys", "--output=json"))["data"]
    assert all(f'"key": "{key}"' in deployment for key in keys)
    password = json.loads(kubectl("get", "secret", "fieldgate-state", "--output=json"))["data"]
    assert password.keys() == {"state-password"}


def test_the_operator_gets_the_same_alerts_and_scrapes_with_the_pods_key():
    script = subprocess.check_output([MANIFESTS / "monitoring" / "alerts.sh"])
    alerts = yaml.safe_load((DEPLOY / "prometheus" / "alerts.yml").read_text())
    assert yaml.safe_load(script)["spec"] == alerts

    monitor = yaml.safe_load(run("kubectl", "kustomize", MANIFESTS / "monitoring"))["spec"]
    documents = yaml.safe_load_all(run("kubectl", "kustomize", MANIFESTS / "base"))
    pod = next(each for each in documents if each["kind"] == "Deployment")["spec"]["template"]
    (container,), (endpoint,) = pod["spec"]["containers"], monitor["podMetricsEndpoints"]
    assert monitor["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert pod["metadata"]["labels"][monitor["jobLabel"]] == "fieldgate"
    assert endpoint["port"] == container["ports"][0]["name"]
    key = {"secretKeyRef": endpoint["authorization"]["credentials"]}
    assert {"name": "SCRAPE_KEY", "valueFrom": key} in container["env"]
