import errno
import os
import signal
import stat
import subprocess
import sys

import pytest

from fitline.errors import FitlineError
from fitline.output import whole_file


def test_a_file_is_replaced_only_at_the_end(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    path.chmod(0o640)
    with whole_file(path) as temporary:
        temporary.write_text("new")
        assert (temporary.suffix, path.read_text()) == (".csv", "old")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o640)
    assert list(tmp_path.iterdir()) == [path]


def test_a_new_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    with whole_file(tmp_path / "new"):
        pass
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (OSError(errno.ENOSPC, "No space left on device"), FitlineError, "out.*No space left"),
    ],
)
def test_a_failure_leaves_nothing(tmp_path, failure, raised, message):
    with pytest.raises(raised, match=message), whole_file(tmp_path / "out") as temporary:
        temporary.write_text("half")
        raise failure
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_not_overwritten_through_a_link(tmp_path, link):
    data = tmp_path / "data.csv"
    data.write_text("x")
    link(data, tmp_path / "link")
    with pytest.raises(FitlineError, match="also an input"), whole_file(tmp_path / "link", inputs=[data]):
        pass


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with whole_file(tmp_path / "link") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with whole_file(tmp_path / "pipe") as given:
        assert given == tmp_path / "pipe"
    assert given.is_fifo()


@pytest.mark.parametrize(("name", "message"), [(".", "folder"), ("absent/out.csv", "No such file")])
def test_an_impossible_path_is_refused(tmp_path, name, message):
    with pytest.raises(FitlineError, match=message), whole_file(tmp_path / name):
        pass


def python(code, **options):
    start = "import os, signal, sys; from fitline.output import *\n"
    return subprocess.run([sys.executable, "-c", start + code], timeout=60, **options)


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link"])
def test_standard_output_is_written_where_it_stands(tmp_path, name):
    (log := tmp_path / "log").write_text("old\n")
    (tmp_path / "link").symlink_to("/dev/stdout")
    code = f"print('before')\nwith whole_file({name!r}) as path: path.write_text('new\\n')\nprint('after')"
    with log.open("a") as appended:
        python(code, stdout=appended, cwd=tmp_path, check=True)
    assert log.read_text() == "old\nbefore\nnew\nafter\n"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_temporary_file(tmp_path, ending):
    code = f"""
signal.signal({ending}, signal.SIG_DFL)
with whole_file("out") as path, temporary_folder() as folder:
    (folder / "part").touch()
    assert len(os.listdir()) == 2
    os.kill(os.getpid(), {ending})
"""
    assert python(code, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}).returncode == -ending
    assert not list(tmp_path.iterdir())


def test_signal_handlers_and_a_forked_child_are_left_alone(tmp_path):
    code = """
signal.signal(signal.SIGHUP, print)
with whole_file("out") as path:
    assert signal.getsignal(signal.SIGHUP) is print
    if not os.fork():
        os.kill(os.getpid(), signal.SIGTERM)
    assert os.wait()[1] == signal.SIGTERM and path.exists()
assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
"""
    python(code, cwd=tmp_path, check=True)
