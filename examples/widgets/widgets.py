"""The operator of Widgets again, written with kopf. BUG=generate-name makes it faulty."""

import os

import kopf
from kubernetes import client, config

config.load_kube_config()
core = client.CoreV1Api()


@kopf.on.login()
def login(**kwargs):
    # Inside a pod, kopf would prefer that pod's cluster to KUBECONFIG.
    return kopf.login_with_kubeconfig(**kwargs)


@kopf.on.create("widgets.example.com", backoff=1)
def create(name, namespace, spec, patch, **_):
    naming = "generateName" if os.environ.get("BUG") == "generate-name" else "name"
    config_map = {"metadata": {naming: name}, "data": {"colour": spec["colour"]}}
    kopf.append_owner_reference(config_map)
    try:
        core.create_namespaced_config_map(namespace, config_map)
    except client.ApiException as error:
        if error.status != 409:
            raise
    patch.status["conditions"] = [{"type": "Ready", "status": "True"}]
