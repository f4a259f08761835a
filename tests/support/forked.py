"""Python processes that are forked from one that has imported TensorFlow, which takes seconds."""

import atexit
import gc
import multiprocessing.forkserver
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tensorflow", "tf_keras", "pytest", "sklearn.metrics"])


class Forked:
    """Stands in for a `Popen` of `python -m`, `python -c` or a script, and captures its text."""

    def __init__(self, command, env, cwd="."):
        with mock.patch.dict(os.environ, TF_USE_LEGACY_KERAS="1"):  # As `lockstep run` imports it.
            multiprocessing.forkserver.ensure_running()
        self.args = command
        self._folder = tempfile.TemporaryDirectory()
        self._outputs = [Path(self._folder.name, name) for name in ("out", "err")]
        job = command[1:], dict(env), os.path.abspath(cwd), self._outputs
        self._process = _CONTEXT.Process(target=_run, args=job)
        self._process.start()

    @property
    def returncode(self):
        return self._process.exitcode

    def kill(self):
        self._process.kill()

    def communicate(self, timeout):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        with self._folder:
            return [path.read_text() for path in self._outputs]


def finished(process):
    """Waits for a `Forked` or a `Popen`, and kills it if it hangs."""
    try:
        output = process.communicate(timeout=600)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, *output)


def started_afresh(command, env, cwd="."):
    """As `Forked`, for tests of how a new interpreter starts or ends."""
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=env, cwd=cwd, stdout=pipe, stderr=pipe, text=True)


class ForkingSubprocess:
    """Stands in for the `subprocess` module where Lockstep starts its runtime."""

    @staticmethod
    def run(command, env=None, **_):
        return finished(Forked(command, env or os.environ))

    @classmethod
    def call(cls, command, stdout=None, env=None):
        done = cls.run(command, env)
        (sys.__stderr__ if stdout == 2 else sys.stdout).write(done.stdout)
        sys.__stderr__.write(done.stderr)
        return done.returncode


def _run(words, environment, cwd, outputs):
    gc.disable()  # The process is short.
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    sys.path.insert(0, os.getcwd())
    sys.argv[:] = words[1:] if words[0] in ("-m", "-c") else words
    try:
        if words[0] == "-m":
            runpy.run_module(words[1], run_name="__main__")
        elif words[0] == "-c":
            exec(words[1], {})
        else:
            runpy.run_path(words[0], run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # A forked process would leave without them.
