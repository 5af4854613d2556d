"""The images' health check: exit 0 if the server in this container is ready."""

import os
import sys
from http.client import HTTPConnection

connection = HTTPConnection("127.0.0.1", int(os.environ.get("FIELDGATE_PORT") or 8000), timeout=4)
try:
    connection.request("GET", "/v2/health/ready")
    sys.exit(connection.getresponse().status != 200)
except OSError as error:
    sys.exit(f"not ready: {error}")
