"""Build the CPU image with buildah, and send it a request. This takes minutes, and needs root.

It runs only where FIELDGATE_TEST_BASE names a base image in buildah's local (vfs) storage.
"""

import json
import os

import pytest

from tests.deploy.programs import ROOT, run
from tests.serving import serve

READ_ONLY_CHROOT = """
root=$1 user=$2; shift 2
mount --bind "$root" "$root"
for folder in proc sys dev; do mount --rbind "/$folder" "$root/$folder"; done
mount -t tmpfs tmpfs "$root/state"
mount -o remount,bind,ro "$root"
exec chroot --userspec="$user" "$root" /usr/bin/env "$@"
"""


def buildah(*arguments):
    return run("buildah", "--storage-driver=vfs", *arguments, cwd=ROOT).strip()


@pytest.fixture(scope="module")
def image():
    """The image's configuration, and the command that runs a program inside it."""
    base = os.environ.get("FIELDGATE_TEST_BASE") or pytest.skip("FIELDGATE_TEST_BASE is not set")
    options = ["--isolation=chroot", "--pull-never", "--format=docker", "--quiet"]
    built = buildah("build", *options, "--target=cpu", f"--build-arg=BASE={base}", ".").split()[-1]
    container = buildah("from", "--pull-never", built)
    config = json.loads(buildah("inspect", "--type=image", built))["Docker"]["config"]
    chroot = ["unshare", "--mount", "sh", "-ec", READ_ONLY_CHROOT, "-", buildah("mount", container)]
    yield config, [*chroot, config["User"], "-i", *config["Env"]]
    buildah("rm", container)
    buildah("rmi", built)


def test_it_has_no_root_no_torch_and_only_its_volume_to_write(image):
    config, inside = image
    assert list(config["Volumes"]) == ["/state"]
    assert run(*inside, "id", "-u").strip() != "0"
    packages = run(*inside, "pip", "freeze")
    assert "onnxruntime==" in packages
    assert "torch" not in packages
    with pytest.raises(AssertionError, match="Read-only file system"):
        run(*inside, "touch", "/tmp/file")


def test_it_does_not_start_without_a_key(image):
    config, inside = image
    with pytest.raises(AssertionError, match="set FIELDGATE_API_KEYS"):
        run(*inside, *config["Entrypoint"], *config["Cmd"], timeout=60)


def test_it_classifies_and_is_healthy_only_while_it_serves(image):
    config, inside = image
    key = "FIELDGATE_API_KEYS=for-this-test-alone"
    command = [*inside, key, "FIELDGATE_HOST=127.0.0.1", *config["Entrypoint"]]
    with serve(env=dict([key.split("=")]), command=command) as server:
        body = (ROOT / "examples" / "accepted.json").read_bytes()
        answer = server.http.post("/v1/models/darcy/classify", content=body)
        assert answer.json()["decision"] == "accepted"
        check = [*inside, f"FIELDGATE_PORT={server.port}", *config["Healthcheck"]["Test"][1:]]
        run(*check)
    assert server.process.returncode == 0
    with pytest.raises(AssertionError, match="not ready"):
        run(*check)
