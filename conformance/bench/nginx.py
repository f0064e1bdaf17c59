"""nginx with the same bytes as files. It checks no signature and no checksum, and sends without a copy."""

import shutil
from pathlib import Path

from bench.endpoint import Endpoint
from bench.instance import BUCKET, Instance
from bench.load import Objects
from bench.reading import LIMIT
from bench.servers import PEERS, Launch, Server, free_ports

CONFIGURATION = """
daemon off; worker_processes auto; pid nginx.pid; error_log stderr;
events {{ worker_connections 1024; }}
http {{
    access_log off; sendfile on; keepalive_requests 100000000; open_file_cache max=2000;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{ listen {address} reuseport; root data; }}
}}
"""


def _launch(folder: Path) -> Launch:
    endpoint = Endpoint(*free_ports(1))
    (folder / "nginx.conf").write_text(CONFIGURATION.format(address=endpoint.address))
    # Started by root, its workers would otherwise run as a user who cannot read the folder.
    user = f"user {folder.owner()} {folder.group()};"
    return Launch(endpoint, ["-p", str(folder), "-c", "nginx.conf", "-e", "stderr", "-g", user])


NGINX = Server(f"{LIMIT}: nginx", "", lambda: PEERS / "nginx", "-v", _launch)


def copy_objects(source: Instance, nginx: Instance, objects: Objects) -> None:
    for number in range(objects.keys):
        path = f"{BUCKET}/{objects.prefix}{number // 1000:06}/{number % 1000:03}"
        file = nginx.folder / "data" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with source.endpoint.request("GET", f"/{path}") as response, file.open("wb") as copy:
            shutil.copyfileobj(response, copy)
