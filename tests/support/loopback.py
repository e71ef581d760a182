"""Ray, NIXL and Dynamo, kept to this machine.

Left alone, Ray finds its address by a route to a public DNS server and queries cloud metadata services, even
with usage statistics off, and the others listen on every interface.
"""

import importlib
import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

NIXL_ENVIRONMENT = {
    "UCX_TLS": "tcp",
    "UCX_NET_DEVICES": "lo",
    "UCX_LOG_FILE": "stderr",
    "NIXL_LOG_LEVEL": "ERROR",
}
_NODE = {"node_ip_address": "127.0.0.1", "object_store_memory": 200 << 20, "num_gpus": 0}
_QUICK_TO_NOTICE = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}


def dynamo_environment(folder):
    hosts = ("DYN_TCP_RPC_HOST", "DYN_TCP_RESPONSE_STREAM_HOST", "DYN_EVENT_PLANE_HOST", "DYN_SYSTEM_HOST")
    return {
        **NIXL_ENVIRONMENT,
        **dict.fromkeys(hosts, "127.0.0.1"),
        "DYN_DISCOVERY_BACKEND": "file",
        "DYN_FILE_KV": str(folder),
        "DYN_REQUEST_PLANE": "tcp",
        "DYN_EVENT_PLANE": "zmq",
        "DYN_LOG": "error",
    }


class Cluster:
    def __init__(self, nodes):
        self._nodes = nodes

    @property
    def address(self):
        return self._nodes.address

    def add_node(self, **arguments):
        return self._nodes.add_node(**_NODE, **arguments)

    def kill(self, node):
        self._nodes.remove_node(node, allow_graceful=False)


@contextmanager
def ray_cluster(need=importlib.import_module, **head):
    """A cluster of one node. Until it ends, this process's children get the same environment."""
    # Short, because Ray's socket paths lie within it.
    with tempfile.TemporaryDirectory(prefix="fw", ignore_cleanup_errors=True) as home:
        (Path(home) / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            # With statistics off, Ray still posts a report that says so. Without a scheme it cannot.
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)]),
        }
        with mock.patch.dict(os.environ, environment):
            ray = need("ray")
            assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported too early"
            nodes = importlib.import_module("ray.cluster_utils").Cluster()
            try:
                cluster = Cluster(nodes)
                cluster.add_node(include_dashboard=False, _system_config=_QUICK_TO_NOTICE, **head)
                yield cluster
            finally:
                ray.shutdown()
                nodes.shutdown()
