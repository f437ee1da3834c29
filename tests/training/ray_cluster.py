"""Run by test_sweeps.py inside a network namespace: a sweep on two Ray nodes, one of which is ended midway."""

import json
import os
import socket
import sys
import threading
import time
from pathlib import Path

assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == [], "not in a namespace"
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "OMP_NUM_THREADS": "1", "RAY_DISABLE_IMPORT_WARNING": "1"}

import psutil  # noqa: E402
from ray.cluster_utils import Cluster  # noqa: E402

from memeutils.data import load_dataset  # noqa: E402
from memeutils.training.plan import plan_all  # noqa: E402
from memeutils.training.sweep import sweep  # noqa: E402

OWN_MODEL = """
from neighbour import Base

class Net(Base):
    def __init__(self, encoder, outputs, gate_width=32, **given):
        assert gate_width == 64
        super().__init__(encoder, outputs, **given)
"""

folder, encoder, out = sys.argv[1], sys.argv[2], Path(sys.argv[3])
data = load_dataset("", folder)
(out / "neighbour.py").write_text("from memeutils.models.baselines.bert import Bert\n\nclass Base(Bert): pass\n")
(out / "my.py").write_text(OWN_MODEL)
specs = plan_all(["bert"], data.name, "cpu", [0, 1], {"encoder": encoder, "epochs": 20})
specs += plan_all([f"{out}/my.py:Net"], data.name, "cpu", [2], {"encoder": encoder, "epochs": 20, "gate_width": 64})
node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 * 2**20}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
worker, seen = cluster.add_node(**node), {}


def training_on(machine):
    """Whether a process of that node is inside a run, holding its lock."""
    try:
        children = psutil.Process(machine.all_processes["raylet"][0].process.pid).children(recursive=True)
        return any(".seed" in file.path for child in children for file in child.open_files())
    except psutil.Error:
        return False


def end_the_worker():
    deadline = time.monotonic() + 600
    while not (busy := training_on(worker)) and time.monotonic() < deadline:
        time.sleep(0.05)
    cluster.remove_node(worker, allow_graceful=False)
    seen["ended midway"] = busy and len(list((out / "ray").rglob("seed*.json"))) < 3


try:
    threading.Thread(target=end_the_worker, daemon=True).start()
    done = sweep(specs, data, out / "ray", cluster.address)
    (out / "seen.json").write_text(json.dumps(seen | {"failed": list(map(repr, done.failed.values()))}))
finally:
    cluster.shutdown()
sweep(specs, data, out / "local").check()
