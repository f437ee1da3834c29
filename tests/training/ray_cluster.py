"""Run by test_sweeps.py inside a network namespace: a sweep on two Ray nodes, one of which is ended midway."""

import json
import os
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == [], "not in a namespace"
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "OMP_NUM_THREADS": "1", "RAY_DISABLE_IMPORT_WARNING": "1"}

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
# Every worker notes each file that it puts into the cache, with its node, which is its parent process.
SPY = """
import os, sys

node = os.getppid()  # now, since a worker may outlive its node for a moment

def note(event, arguments):
    if event == "os.rename" and "/ray-cache/v1/" in str(arguments[1]):
        with open(os.environ["STORED_LOG"], "a") as log:
            log.write(f"{node} {str(arguments[1]).partition('/ray-cache/v1/')[2]}\\n")

sys.addaudithook(note)
"""
seen = {"sent to Google": []}


class Google(BaseHTTPRequestHandler):
    def do_POST(self):
        requests = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["requests"]
        seen["sent to Google"] += [request["image"]["content"] for request in requests]
        answer = {"webDetection": {"webEntities": [{"description": "cup"}]}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"responses": [answer] * len(requests)}).encode())


folder, encoder, picture_encoder, out = *sys.argv[1:4], Path(sys.argv[4])
google = ThreadingHTTPServer(("127.0.0.1", 0), Google)
threading.Thread(target=google.serve_forever, daemon=True).start()
log = out / "stored.log"
log.touch()
(out / "spy").mkdir()
(out / "spy" / "sitecustomize.py").write_text(SPY)
os.environ |= {
    "GOOGLE_API_KEY": "dummy",
    "MEMEUTILS_VISION_ENDPOINT": f"http://127.0.0.1:{google.server_port}",
    "NO_PROXY": "127.0.0.1",
    "MEMEUTILS_CACHE": str(out / "ray-cache"),
    "STORED_LOG": str(log),
    "PYTHONPATH": os.pathsep.join([str(out / "spy"), *filter(None, [os.environ.get("PYTHONPATH")])]),
}

data = load_dataset("", folder)
(out / "neighbour.py").write_text("from memeutils.models.baselines.bert import Bert\n\nclass Base(Bert): pass\n")
(out / "my.py").write_text(OWN_MODEL)
light = {"encoder": encoder, "epochs": 1, "picture_encoder": picture_encoder, "ocr": "rapidocr", "ocr_canvas": 64}
light |= {"demographics": "off", "emotion": "off", "entities": "google", "augment": "i", "similar": "off"}
specs = plan_all(["dismultihate"], data.name, "cpu", [0, 1], light)
specs += plan_all([f"{out}/my.py:Net"], data.name, "cpu", [2], {"encoder": encoder, "epochs": 1, "gate_width": 64})
node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 * 2**20}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
worker = cluster.add_node(**node)


def end_the_worker():
    """It is ended as soon as it has found the regions of a picture."""
    raylet, deadline = worker.all_processes["raylet"][0].process.pid, time.monotonic() + 600
    while f"{raylet} regions" not in log.read_text() and time.monotonic() < deadline:
        time.sleep(0.05)
    seen["ended midway"] = log.read_text().count(" regions") < len(data.memes)
    cluster.remove_node(worker, allow_graceful=False)


try:
    threading.Thread(target=end_the_worker, daemon=True).start()
    done = sweep(specs, data, out / "ray", cluster.address)
    (out / "seen.json").write_text(json.dumps(seen | {"failed": list(map(repr, done.failed.values()))}))
finally:
    cluster.shutdown()
os.environ["MEMEUTILS_CACHE"] = str(out / "local-cache")
sweep(specs, data, out / "local").check()
