"""A Hub and its Dataset Viewer on loopback, written from their documented APIs."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

COMMIT = "c0" * 20


class Hub(BaseHTTPRequestHandler):
    """Its server has `repos` (each name's `files`, `card` and viewer `rows`), and records what was `asked`."""

    def log_message(self, *_):
        pass

    def send(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(data)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def rows(self, query):
        repo, start, length = self.server.repos[query["dataset"]], int(query["offset"]), int(query["length"])
        if "rows" not in repo or length > 100:
            return self.send({"error": "Not served."}, 404)
        if sum(path.startswith("/rows") for path in self.server.asked) == 2:
            return self.send({}, 429, Retry_After=0)
        page = [
            {"row_idx": at, "row": row | {"question": "Cut"} if cut else row, "truncated_cells": ["question"] * cut}
            for at, row in list(enumerate(repo["rows"]))[start : start + length]
            for cut in [at % 2 == 0 and (length > 1 or repo.get("cuts_all", False))]
        ]
        body = {"features": [], "rows": page, "num_rows_total": len(repo["rows"]), "partial": False}
        return self.send(body, X_Revision=repo.get("viewed", COMMIT))

    def do_GET(self):
        self.server.asked.append(self.path)
        url, posted = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if url.path == "/rows":
            return self.rows(dict(parse_qsl(url.query)))
        found = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)/?(.*))?", unquote(url.path))
        if not found or found[1] not in self.server.repos:
            return self.send({}, 404, X_Error_Code="RepoNotFound")
        (name, route, revision, path), repo = found.groups(), self.server.repos[found[1]]
        files = repo["files"]
        if revision not in (None, "main", "v1", COMMIT):
            return self.send({}, 404, X_Error_Code="RevisionNotFound")
        if route in (None, "revision"):
            siblings = [{"rfilename": file} for file in files]
            return self.send({"id": name, "sha": COMMIT, "siblings": siblings, "cardData": repo.get("card")})
        if route == "resolve" and repo.get("gated"):
            return self.send({}, 403, X_Error_Code="GatedRepo")
        if route == "resolve" and path in files:
            first, last = re.findall(r"\d+", self.headers.get("Range", f"0-{len(files[path])}"))
            about = {"X_Repo_Commit": COMMIT, "ETag": hashlib.sha1(files[path]).hexdigest()}
            return self.send(files[path][int(first) : int(last) + 1], 206 if "Range" in self.headers else 200, **about)
        listed = [{"type": "file", "path": file, "size": len(data), "oid": "0"} for file, data in files.items()]
        if route == "paths-info":
            return self.send([one for one in listed if ("paths", one["path"]) in parse_qsl(posted)])
        if route == "tree" and (inside := [one for one in listed if one["path"].startswith(path)]):
            return self.send(inside)
        return self.send({}, 404, X_Error_Code="EntryNotFound")

    def do_HEAD(self):
        self.do_GET()

    def do_POST(self):
        self.do_GET()


@contextmanager
def hub(repos):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repos, server.asked, server.url = repos, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
