import shutil

import pytest

from accelkern.tracking.builds.git import Git
from accelkern.tracking.model.errors import Failed
from tests.projects import Project


def repository(folder):
    project = Project(folder)
    project.git("init", "--initial-branch=main")
    project.write("src/file", "text")
    project.commit()
    return project


def test_the_working_tree_keeps_its_links(tmp_path):
    project = repository(tmp_path / "project")
    (project.folder / "link").symlink_to("src")
    Git(project.folder).export(None, tmp_path / "copy")
    assert (tmp_path / "copy/link/file").resolve() == tmp_path / "copy/src/file"


def test_a_submodule_comes_from_the_checkout_and_its_absence_fails_the_build(tmp_path):
    project, inner = repository(tmp_path / "project"), repository(tmp_path / "inner")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(inner.folder), "inner")
    commit = project.commit()
    shutil.rmtree(inner.folder)
    git = Git(project.folder)
    for folder in "copy", "other":
        git.export(commit, tmp_path / folder)
    git.export_submodules(commit, tmp_path / "copy")
    assert (tmp_path / "copy/inner/src/file").read_text() == "text"

    project.git("submodule", "deinit", "--all")
    with pytest.raises(Failed, match="inner"):
        git.export_submodules(commit, tmp_path / "other")
