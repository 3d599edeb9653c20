import subprocess
import sys
from contextlib import ExitStack

from tests.execution.cases import running

KERNEL = """
import sys
from daskfind.core.jit import jit

@jit
def double(x):
    return 2 * x

print("ready", flush=True)
sys.stdin.read()
print(double(21), double.stats.cache_misses.total())
"""


def test_processes_that_start_together_compile_once_between_them(tmp_path):
    (script := tmp_path / "kernel.py").write_text(KERNEL)
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes = [stack.enter_context(running(sys.executable, script, **pipes)) for _ in range(2)]
        assert [process.stdout.readline() for process in processes] == ["ready\n"] * 2
        for process in processes:
            process.stdin.close()
        assert sorted(process.stdout.read() for process in processes) == ["42 0\n", "42 1\n"]
