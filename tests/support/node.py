"""One node of a test cluster, bound to loopback: python node.py CPUS GPUS [HEAD_ADDRESS]

A head takes --port PORT, --jobs PORT and --autoscaling-config FILE.
"""

import json
import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.utils import write_ray_address

cpus, gpus, *rest = sys.argv[1:]
head = not rest or rest[0].startswith("--")
options = dict(zip(rest[::2], rest[1::2], strict=True)) if head else {}
if head:
    quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    own = {
        "include_dashboard": "--jobs" in options,
        "dashboard_host": "127.0.0.1",
        "dashboard_port": int(options.get("--jobs", 0)),
        "gcs_server_port": int(options.get("--port", 0)),
        "autoscaling_config": options.get("--autoscaling-config"),
        "_system_config": quick_to_notice,
    }
    if "--jobs" not in options:
        Node.start_api_server = lambda *arguments, **more: None
else:
    own = {"gcs_address": rest[0]}
node = Node(
    RayParams(
        node_ip_address="127.0.0.1",
        num_cpus=int(cpus),
        num_gpus=int(gpus),
        object_store_memory=200 * 2**20,
        include_log_monitor=False,
        no_monitor="--autoscaling-config" not in options,
        dashboard_agent_listen_port=0,
        min_worker_port=0,
        max_worker_port=0,
        **own,
    ),
    head=head,
)
if head:
    write_ray_address(node.gcs_address)  # as `ray start` does, so that a job finds this cluster and no other
print("ready", json.dumps({"address": node.gcs_address, "id": node.node_id}), flush=True)
signal.pause()
