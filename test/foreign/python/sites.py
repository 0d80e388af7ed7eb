"""An operator on the official Python client. For each Site it keeps a ConfigMap that is named after the colour.

With --bug, it never deletes the ConfigMap of an earlier colour.
"""

import os
import queue
import sys
import threading
import time

from kubernetes import client, config, watch

# Many programs read this file whatever KUBECONFIG says.
config.load_kube_config(os.path.expanduser("~/.kube/config"))
core = client.CoreV1Api()
custom = client.CustomObjectsApi()
SITES = ("foreign.example.com", "v1", "sites")
changes = queue.Queue()


def follow(list_function, *args):
    while True:
        changes.put(None)
        try:
            for _ in watch.Watch().stream(list_function, *args):
                changes.put(None)
        except client.ApiException:
            time.sleep(0.1)


def reconcile(site):
    meta = site["metadata"]
    namespace = meta["namespace"]
    wanted = f"{meta['name']}-{site['spec']['colour']}"
    found = core.list_namespaced_config_map(namespace, label_selector=f"site={meta['name']}")
    names = [each.metadata.name for each in found.items]
    if wanted not in names:
        owner = {"apiVersion": site["apiVersion"], "kind": "Site", "name": meta["name"], "uid": meta["uid"], "controller": True}
        metadata = {"name": wanted, "labels": {"site": meta["name"]}, "ownerReferences": [owner]}
        core.create_namespaced_config_map(namespace, {"metadata": metadata})
    for name in names:
        if name != wanted and "--bug" not in sys.argv:
            core.delete_namespaced_config_map(name, namespace)


for source in [(custom.list_cluster_custom_object, *SITES), (core.list_config_map_for_all_namespaces,)]:
    threading.Thread(target=follow, args=source, daemon=True).start()
while True:
    changes.get()
    try:
        for each in custom.list_cluster_custom_object(*SITES)["items"]:
            reconcile(each)
    except Exception as error:
        print(error, file=sys.stderr)
        time.sleep(0.1)
        changes.put(None)
