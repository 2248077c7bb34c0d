import http.server
import json
import threading

import pytest

from accelkern.tracking.model.errors import UserError
from accelkern.tracking.reports.comment import post


class GitHub(http.server.BaseHTTPRequestHandler):
    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        path, page = self.path.split("?per_page=100&page=")
        assert path == "/repos/o/r/issues/7/comments"
        self.answer(200, self.server.comments[100 * (int(page) - 1) :][:100])

    def do_POST(self):
        assert self.headers["Authorization"] == "Bearer token"
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        comments = self.server.comments
        if self.server.status == 200 and self.command == "POST":
            comments.append({"id": len(comments), "user": {"type": "Bot"}, **body})
        elif self.server.status == 200:
            comments[int(self.path.removeprefix("/repos/o/r/issues/comments/"))].update(body)
        self.answer(self.server.status, {})

    do_PATCH = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def github(tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), GitHub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.status, server.comments = 200, []
        server.report, server.summary = tmp_path / "verdict.md", tmp_path / "summary.md"
        monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("GITHUB_REPOSITORY", "o/r")
        monkeypatch.setenv("GITHUB_TOKEN", "token")
        monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(server.summary))
        yield server
        server.shutdown()


def test_each_runner_updates_one_comment_of_its_own(github):
    quoted = "<!-- accelkern verdict cpu -->\nquoted by a person"
    github.comments += [{"id": n, "user": {"type": "User"}, "body": quoted} for n in range(150)]
    for key, text in ("cpu", "first"), ("gpu", "second"), ("cpu", "third"):
        github.report.write_text(text)
        post(github.report, 7, key)
    endings = [comment["body"].split()[-1] for comment in github.comments]
    assert endings == ["person"] * 150 + ["third", "second"]


def test_a_fork_gets_the_summary_alone_and_other_refusals_are_errors(github):
    github.status = 403
    assert "may not comment" in post(github.report, 7, "cpu")
    assert "No verdict" in github.summary.read_text()
    github.status = 500
    with pytest.raises(UserError, match="500"):
        post(github.report, 7, "cpu")


def test_a_long_report_is_cut_to_githubs_limits(github):
    github.report.write_text("## worst\n<details>\n" + "| é row |\n" * 200_000, "utf-8")
    post(github.report, 7, "cpu")
    body = github.comments[0]["body"]
    assert len(body) < 65_536 and "## worst" in body and "| é row |\n\n</details>" in body
    assert github.summary.stat().st_size < 2**20
