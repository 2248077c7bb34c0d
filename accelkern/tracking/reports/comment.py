"""`accelkern comment`: a verdict as a GitHub job's summary, and as one pull-request comment."""

import json
import os
import urllib.error
import urllib.request
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..model.errors import UserError

# GitHub's limits, less room for what is added here.
SUMMARY_BYTES, COMMENT_BYTES = 1_000_000, 64_000
PAGE = 100
NO_REPORT = "## No verdict\n\nThe comparison ended without a report. The job's log says why.\n"


def post(report: Path, pull_request: int, key: str) -> str:
    text = report.read_text("utf-8") if report.exists() else NO_REPORT
    with Path(_variable("GITHUB_STEP_SUMMARY")).open("a", encoding="utf-8") as summary:
        summary.write(shortened(text, SUMMARY_BYTES))
    marker = f"<!-- accelkern verdict {quote(key)} -->\n"
    body = {"body": marker + shortened(text, COMMENT_BYTES)}
    try:
        if (earlier := _find(pull_request, marker)) is None:
            _request("POST", f"issues/{pull_request}/comments", body)
        else:
            _request("PATCH", f"issues/comments/{earlier}", body)
    except OSError as error:
        if isinstance(error, urllib.error.HTTPError) and error.code == 403:
            return "This token may not comment, as for a fork. The report is the job's summary."
        raise UserError(f"The report is the job's summary, but no comment: {error}") from None
    return "The report is the job's summary and a comment."


def shortened(text: str, limit: int) -> str:
    """Reports are worst first, so whole lines are dropped from the end."""
    if len(text.encode()) <= limit:
        return text
    kept = text.encode()[:limit].decode(errors="ignore").rpartition("\n")[0]
    closing = "\n</details>\n" if kept.count("\n<details>") > kept.count("\n</details>") else ""
    return f"{kept}\n{closing}\nCut short here. The job's log has the rest.\n"


def _find(pull_request: int, marker: str) -> int | None:
    for page in count(1):
        comments = _request("GET", f"issues/{pull_request}/comments?per_page={PAGE}&page={page}")
        for comment in comments:
            is_a_bots = (comment["user"] or {}).get("type") == "Bot"
            if is_a_bots and comment["body"].startswith(marker):
                return comment["id"]
        if len(comments) < PAGE:
            break
    return None


def _request(method: str, path: str, body: Any = None) -> Any:
    request = urllib.request.Request(
        f"{_variable('GITHUB_API_URL')}/repos/{_variable('GITHUB_REPOSITORY')}/{path}",
        method=method,
        data=body and json.dumps(body).encode(),
        headers={"Accept": "application/vnd.github+json", "Content-Type": "application/json"},
    )
    request.add_unredirected_header("Authorization", f"Bearer {_variable('GITHUB_TOKEN')}")
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise UserError(f"{name} is not set. This command is for a job of GitHub Actions.")
    return os.environ[name]
