"""framewire against a real vLLM engine on a CPU, in a network namespace that has only loopback.

    python -m tests.integrations.vllm_engine [PYTEST OPTIONS]    the checks
    python -m tests.integrations.vllm_engine time                our loader's time beside vLLM's

It needs Linux, `unshare` and `ip`, and builds its own environment in .cache/engine.
"""

import os
import shutil
import sys

from tests.integrations.vllm_engine import environment

SETTINGS = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CACHE_ROOT": str(environment.FOLDER / "vllm-cache"),
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "TORCH_COMPILE_DISABLE": "1",
    # Each of vLLM's processes would otherwise compile its thousands of modules anew.
    "PYTHONDONTWRITEBYTECODE": "",
    # A missing tool then fails a check, where it would skip a test.
    "CI": "1",
}


def main(arguments):
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
    for program in ("unshare", "ip"):
        if not shutil.which(program, path=search):
            sys.exit(f"{program} is not installed. It is needed to keep the engine off the network.")
    environment.build()
    if arguments[:1] == ["time"]:
        step = ["-m", "tests.integrations.vllm_engine.timing", *arguments[1:]]
    else:
        step = [
            "-m",
            "pytest",
            "-o",
            "python_files=check_*.py",
            "-o",
            "testpaths=tests/integrations/vllm_engine",
            *arguments,
        ]
    inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", str(environment.PYTHON), *step]
    path = os.pathsep.join([str(environment.PYTHON.parent), search])
    os.chdir(environment.ROOT)
    command = ["unshare", "--map-root-user", "--net", *inside]
    os.execvpe("unshare", command, os.environ | SETTINGS | {"PATH": path})


main(sys.argv[1:])
