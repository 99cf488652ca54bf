"""The operator of Widgets again, written with kopf. It is sound unless BUG names a fault."""

import os

import kopf
from kubernetes import client, config

BUG = os.environ.get("BUG")
READY = {"conditions": [{"type": "Ready", "status": "True"}]}

config.load_kube_config()


@kopf.on.login()
def login(**kwargs):
    # Inside a pod, kopf would prefer that pod's cluster to KUBECONFIG.
    return kopf.login_with_kubeconfig(**kwargs)


@kopf.on.create("widgets.example.com", backoff=1)
def create(name, namespace, spec, patch, **_):
    naming = "generateName" if BUG == "generate-name" else "name"
    config_map = {"metadata": {naming: name}, "data": {"colour": spec["colour"]}}
    kopf.append_owner_reference(config_map)
    try:
        client.CoreV1Api().create_namespaced_config_map(namespace, config_map)
    except client.ApiException as error:
        if error.status != 409:
            raise
    if BUG == "flag-first":
        # kopf marks the Widget as handled, and only then sends this.
        patch.status.update(READY)
    else:
        client.CustomObjectsApi().patch_namespaced_custom_object_status(
            "example.com", "v1", namespace, "widgets", name, {"status": READY}
        )
