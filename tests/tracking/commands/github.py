"""As much of GitHub as the workflows need: a remote, a runner for their steps, and the API.

The stand-ins for actions do what the real ones are documented to do. Shell steps really run.
"""

import http.server
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.projects import Project

PYTHON = "{}.{}".format(*sys.version_info)
# An installed Python whose new environments only note what pip is asked, and run this accelkern.
FAKE_PYTHON = """#!/bin/sh
mkdir -p "$3/bin"
printf '#!/bin/sh\\nprintf "%%s\\\\n" "%s" "$@" > "$RUNNER_TEMP/pip"' "${0##*/}" > "$3/bin/python"
for name in asv accelkern; do
    printf '#!/bin/sh\\nexec "%s" -m %s "$@"\\n' "$REAL_PYTHON" $name > "$3/bin/$name"
done
chmod +x "$3"/bin/*
"""


def evaluate(expression, context):
    def lookup(path):
        value = context
        for key in path.split("."):
            if isinstance(value, list):
                value = value if key == "*" else [each[key] for each in value]
            else:
                value = (value or {}).get(key)
        return "" if value is None else value

    def as_python(found):
        word = found[0]
        if word[0] == "'" or word in functions:
            return word
        return {"&&": " and ", "||": " or ", "!": " not "}.get(word, f"lookup({word!r})")

    functions = {
        "cancelled": lambda: False,
        "contains": lambda values, value: value in values,
        "format": str.format,
        "fromJSON": json.loads,
    }
    code = re.sub(r"'[^']*'|&&|\|\||!(?!=)|[A-Za-z][\w.*-]*", as_python, expression)
    return eval(f"({code})", {**functions, "lookup": lookup})


def expand(value, context):
    pattern = r"\$\{\{((?:'[^']*'|[^'])*?)\}\}"
    if not isinstance(value, str):
        return value
    if value.count("${{") == 1 and (whole := re.fullmatch(pattern, value.strip())):
        return evaluate(whole[1], context)
    return re.sub(pattern, lambda found: str(evaluate(found[1], context)), value)


def as_text(mapping, context):
    return {name: str(expand(value, context)) for name, value in mapping.items()}


def is_due(condition, context, has_failed):
    if has_failed and "cancelled()" not in (condition or ""):
        return False
    return condition is None or bool(expand(condition, context))


class Api(http.server.BaseHTTPRequestHandler):
    """A token is the JSON of its job's permissions."""

    def answer(self, permission, action):
        granted = json.loads(self.headers["Authorization"].removeprefix("Bearer "))
        status, body = action() if granted.get(permission) == "write" else (403, {})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        if self.path == "/identity":
            self.answer("id-token", lambda: (200, {"value": "proof"}))
        elif self.path.startswith("/repos/o/r/pages/deployments/"):
            self.answer("pages", lambda: (200, {"status": self.server.github.deployment_status}))
        else:
            self.answer("pull-requests", lambda: (200, []))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/repos/o/r/pages/deployments":
            self.answer("pages", lambda: self.server.github.deploy(**body))
        else:
            comments = self.server.github.comments
            self.answer("pull-requests", lambda: (201, comments.append((self.path, body["body"]))))

    def log_message(self, *arguments):
        pass


class GitHub:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        self.remote = Project(folder / "remote.git")
        self.remote.git("init", "--bare", "--initial-branch=trunk")
        self.comments, self.artifacts, self.deployed = [], [], {}
        self.deployment_status, self.site, self.log = "succeed", None, ""
        self.variables = {}  # the repository's
        self.programs = folder / "programs"
        self.programs.mkdir()
        self.add_program(f"python{PYTHON}", FAKE_PYTHON)
        (self.programs / "python3").symlink_to(sys.executable)
        # Without the Pythons and the conda that this machine may have.
        for name in "bash", "basename", "chmod", "curl", "cut", "git", "jq", "mkdir", "sleep":
            if found := shutil.which(name):
                (self.programs / name).symlink_to(found)

    def add_program(self, name, text):
        (self.programs / name).write_text(text)
        (self.programs / name).chmod(0o755)

    def deploy(self, artifact_id, pages_build_version, oidc_token):
        commits = self.remote.git("rev-list", "--all").split()
        if oidc_token != "proof" or pages_build_version not in commits:
            return 404, {}
        if pages_build_version not in self.deployed:  # a second one of a name is ignored
            self.site = self.deployed[pages_build_version] = self.artifacts[artifact_id - 1]
        return 200, {"id": pages_build_version, "page_url": "https://example.invalid/r/"}

    def run(self, name, event, ref="refs/heads/trunk", payload=None, inputs=None, shards=None):
        """Whether the workflow passed. `shards` replaces a matrix's list of that name."""
        workflow = self.read(ref, f".github/workflows/{name}")
        assert event in workflow[True]  # which is how YAML reads "on"
        if event == "push":
            assert ref.removeprefix("refs/heads/") in workflow[True]["push"]["branches"]
        github = {
            "event_name": event,
            "event": {"repository": {"default_branch": "trunk"}, **(payload or {})},
            "ref": ref,
            "ref_name": ref.split("/", 2)[2],
            "sha": self.remote.git("rev-parse", ref),
            "repository": "o/r",
            "run_attempt": 1,
        }
        self.log = ""
        context = {"github": github, "inputs": inputs or {}, "vars": self.variables}
        return self._workflow(workflow, context, shards)

    def read(self, ref, path):
        return yaml.safe_load(self.remote.git("show", f"{ref}:{path}"))

    def _workflow(self, workflow, context, shards=None):
        context, passed = {**context, "needs": {}}, True
        for name, job in workflow["jobs"].items():
            if not is_due(job.get("if"), context, not passed):
                continue
            if "uses" in job:
                called = self.read(context["github"]["sha"], job["uses"].removeprefix("./"))
                for inner in called["jobs"].values():
                    assert inner["permissions"].items() <= job["permissions"].items()
                passed &= self._workflow(called, context)
                continue
            ((axis, values),) = job.get("strategy", {}).get("matrix", {"": [""]}).items()
            values = shards or expand(values, context)
            for value in values:
                own = {**context, "matrix": {axis: value}, "strategy": {"job-total": len(values)}}
                passed &= self.run_job(job, own)
                context["needs"][name] = {"outputs": as_text(job.get("outputs", {}), own)}
        return passed

    def run_job(self, job, context):
        self.temporary = Path(tempfile.mkdtemp(dir=self.folder))
        self.workspace = Project(self.folder / "work space")
        github, token = context["github"], json.dumps(job.get("permissions", {}))
        context["github"] = {**github, "token": token, "workspace": str(self.workspace.folder)}
        context["runner"] = {"temp": str(self.temporary)}
        context["env"] = as_text(job.get("env", {}), context)
        variables = {
            **self.workspace.variables,
            **{f"GITHUB_{k.upper()}": github[k] for k in ("ref", "ref_name", "sha", "repository")},
            **context["env"],
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": token,
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.url}/identity",
            "CONDA_EXE": "",
            "GITHUB_API_URL": self.url,
            "GITHUB_STEP_SUMMARY": str(self.temporary / "summary"),
            "PATH": str(self.programs),
            "REAL_PYTHON": sys.executable,
            "RUNNER_TEMP": str(self.temporary),
            "no_proxy": "127.0.0.1",
        }
        self._may_push = job.get("permissions", {}).get("contents") == "write"
        return self._steps(job["steps"], context, variables)

    def _steps(self, steps, context, variables):
        context["steps"], passed = {}, True
        for step in steps:
            if not is_due(step.get("if"), context, not passed):
                continue
            options, action = as_text(step.get("with", {}), context), step.get("uses", "")
            if not action:
                outputs = self._shell(step, context, variables)
            elif action.startswith("./"):
                outputs = self._composite(action, options, context, variables)
            else:
                name = re.fullmatch(r"actions/([\w-]+)@v\d+", action)[1].replace("-", "_")
                outputs = getattr(self, f"_{name}")(options, context["github"])
            outcome = "failure" if outputs is None else "success"
            context["steps"][step.get("id")] = {"outputs": outputs, "outcome": outcome}
            passed &= outputs is not None or step.get("continue-on-error", False)
        return passed

    def _shell(self, step, context, variables):
        outputs, paths = self.temporary / "outputs", self.temporary / "paths"
        outputs.write_text(""), paths.write_text("")
        own = {**as_text(step.get("env", {}), context), "GITHUB_OUTPUT": outputs}
        done = subprocess.run(
            ["bash", "-e", *(["-o", "pipefail"] if "shell" in step else []), "-c", step["run"]],
            cwd=self.workspace.folder / expand(step.get("working-directory", "."), context),
            env={**variables, **own, "GITHUB_PATH": paths},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        self.log += f"$ {step['run']}\n{done.stdout}{done.stderr}"
        variables["PATH"] = ":".join([*paths.read_text().splitlines(), variables["PATH"]])
        found = re.findall(r"(?ms)^([\w-]+)(?:=([^\n]*)|<<(\w+)\n(.*?)\n\3)$", outputs.read_text())
        return None if done.returncode else {name: one or more for name, one, _, more in found}

    def _composite(self, path, options, context, variables):
        folder = self.workspace.folder / path
        action = yaml.safe_load((folder / "action.yml").read_text())
        assert options.keys() <= action["inputs"].keys()
        defaults = {name: each["default"] for name, each in action["inputs"].items()}
        inner = {**context, "inputs": {**defaults, **options}}
        variables["GITHUB_ACTION_PATH"] = str(folder)
        if not self._steps(action["runs"]["steps"], inner, variables):
            return None
        return as_text({name: each["value"] for name, each in action["outputs"].items()}, inner)

    def _checkout(self, options, github):
        """Every branch as origin/NAME, and at most one as a local branch."""
        assert options["fetch-depth"] == "0"
        shutil.rmtree(self.workspace.folder), self.workspace.folder.mkdir()
        git, ref = self.workspace.git, options.get("ref", github["ref"])
        git("init")
        git("remote", "add", "origin", str(self.remote.folder))
        git("fetch", "origin", "+refs/heads/*:refs/remotes/origin/*", f"{ref}:refs/checkout")
        commit = "refs/checkout" if "ref" in options else github["sha"]
        is_branch = ref.startswith("refs/heads/")
        git("checkout", *(["-B", ref.split("/", 2)[2]] if is_branch else ["--detach"]), commit)
        if not (self._may_push and options["persist-credentials"] == "True"):
            git("remote", "set-url", "--push", "origin", str(self.folder / "forbidden"))
        return {}

    def _setup_python(self, options, github):
        """It fails, as on Debian."""
        self.pythons_asked = options["python-version"].split()

    def _upload_pages_artifact(self, options, github):
        self.artifacts.append((Path(options["path"]) / "index.html").read_text("utf-8"))
        return {"artifact_id": str(len(self.artifacts))}
