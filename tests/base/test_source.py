import shutil

import pytest

from jitterlab.base.source import Snapshot, source_digest

FILES = {
    "__init__.py": "",
    "top/model.py": "def run():\n    from jitterlab.middle.engine import step\n",
    "top/loaded_by_name.py": "",
    "middle/engine.py": "import jitterlab.low.units\n",
    "middle/tables/programs.toml": "",
    "low/units.py": "",
    "cli/app.py": "from jitterlab.top import model\n",
    "topmost/other.py": "",
}


@pytest.fixture
def package(tmp_path):
    for name, text in FILES.items():
        (file := tmp_path / "package" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return tmp_path / "package"


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        *((name, name.startswith(("top/", "middle/", "low/"))) for name in FILES),
        ("low/new.csv", True),
        ("low/.units.py.swp", False),
        ("low/__pycache__/units.pyc", False),
    ],
)
def test_a_digest_covers_the_code_and_data_that_a_subpackage_can_lead_to(package, name, counts):
    before = Snapshot(package)
    (package / name).parent.mkdir(exist_ok=True)
    (package / name).write_text(FILES.get(name, "") + "# edited\n")
    assert (Snapshot(package).digest("top") != before.digest("top")) == counts


def test_a_digest_is_the_same_wherever_the_package_is_installed(package, tmp_path):
    assert Snapshot(shutil.copytree(package, tmp_path / "copy")).digest("top") == Snapshot(package).digest("top")


def test_a_change_in_a_callees_file_changes_the_callers_cache(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "top.py").write_text("from jitterlab.base import (\n    middle,\n)\n")
    (tmp_path / "base/middle.py").write_text("from jitterlab.base.leaf import value\n")
    digests = []
    for leaf, unrelated in [("value = 1", ""), ("value = 1", "other = 1"), ("value = 2", "other = 1")]:
        (tmp_path / "base/leaf.py").write_text(leaf)
        (tmp_path / "base/unrelated.py").write_text(unrelated)
        digests.append(source_digest.__wrapped__(tmp_path / "top.py", tmp_path))
    assert digests[0] == digests[1] != digests[2]
