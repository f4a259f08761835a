import subprocess
import sys

from tests.support.old_scripts import clean_environment

# On Python 3.13, `sysconfig` fails when the import that it makes calls it again.
SCRIPT = """
import builtins, sysconfig
from legacy_tf1.runtime import activate
plain, get_path, hooked = builtins.__import__, sysconfig.get_path, []
sysconfig.get_path = lambda name: hooked.append(builtins.__import__ is not plain) or get_path(name)
activate()
import colorsys
print(set(hooked))
"""


def test_the_library_folders_are_found_before_imports_are_hooked():
    command = [sys.executable, "-c", SCRIPT]
    assert subprocess.check_output(command, env=clean_environment(), text=True).strip() == "{False}"
