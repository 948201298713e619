"""A Flask application whose workers share one rate limit.

gunicorn --workers 4 rate_limit:app
"""

import os

import ebbdb
from flask import Flask, request

LIMIT = int(os.environ.get("LIMIT", "100"))

app = Flask(__name__)
# A power cut may forget the last 100 ms of hits, and no request waits for the disk.
hits = ebbdb.Cache("data", name="hits", durable=False)


@app.route("/")
def home() -> tuple[str, int]:
    """Each client has LIMIT requests in the hour that begins with its first."""
    count = hits.incr(request.remote_addr, expire=3600)
    return f"request {count}, answered by process {os.getpid()}\n", 200 if count <= LIMIT else 429
