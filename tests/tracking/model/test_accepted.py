import pytest

from accelkern.tracking.model import accepted
from accelkern.tracking.model.errors import UserError

CLEAN = '[[accept]]\ncases = "Triad"\nreason = "exact é"\n'


@pytest.mark.parametrize("text", [CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n\r\n")])
def test_files_as_editors_save_them(text):
    (entry,) = accepted.parse(text.encode())
    assert entry.reason == "exact é" and entry.covers("stream.Call.time_call('cpu', 'triad')")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "not TOML in UTF-8"),
        (CLEAN.replace("[[accept]]", "[accept]").encode(), "only entries that begin with"),
        (CLEAN.replace("accept", "Accept").encode(), "only entries that begin with"),
        (CLEAN.replace("exact é", " ").encode(), "Entry 1 .* needs `cases` and `reason`"),
        (CLEAN.replace("Triad", "(").encode(), "not a regular expression"),
    ],
)
def test_mistakes_are_named(content, message):
    with pytest.raises(UserError, match=message):
        accepted.parse(content)
