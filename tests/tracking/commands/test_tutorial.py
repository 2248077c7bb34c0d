"""docs/tutorial.md, as a reader follows it."""

import os
import re
import subprocess
import sysconfig
import urllib.request

from tests.projects import ROOT, Project

PAGE = (ROOT / "docs/tutorial.md").read_text("utf-8")
# A block of code, and the file that the sentence before it names.
BLOCK = re.compile(r"(?:Save\sthis\sas\s`([^`]+)`:\s+)?```(\w+)\n(.*?)```", re.DOTALL)


def served_by(command, folder, variables):
    with subprocess.Popen(
        command.split(), cwd=folder, env=variables, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stdout)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return direct.open(next(filter(None, found))[0]).read().decode()
        finally:
            server.kill()


def test_the_tutorial_ends_with_the_slowdown_on_the_dashboard(tmp_path):
    folder, output, site = tmp_path / "home", "", ""
    variables = {
        **Project(folder).variables,
        **{f"GIT_{who}_NAME": "reader" for who in ("AUTHOR", "COMMITTER")},
        "EMAIL": "reader@example.invalid",
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
        "PYTHONUNBUFFERED": "1",
    }
    # The first step is left out: it installs what is installed here.
    for file, language, text in BLOCK.findall(PAGE[PAGE.index("## 1.") :]):
        if file:
            (folder / file).write_text(text)
        elif language == "text":
            words = re.findall(r"[A-Za-z_.]{3,}", text)
            assert [word for word in words if word not in output] == [], output
        else:
            assert language == "sh"
            for line in text.splitlines():
                if line.startswith("cd "):
                    folder /= line.removeprefix("cd ")
                elif line == "asv preview":
                    site = served_by(line, folder, variables)
                else:
                    done = subprocess.run(
                        line, shell=True, cwd=folder, env=variables, capture_output=True, text=True
                    )
                    output = done.stdout + done.stderr
                    assert done.returncode == line.endswith("# exits with 1"), (line, output)
    promised = re.findall(r"\*\*(.+?)\*\*", PAGE)
    assert promised and [text for text in promised if text not in site] == []
