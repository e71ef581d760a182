"""Whether framewire installs beside the stacks that it is made for.

    python -m tests.check_hosts               resolve the core and each host's fitting extras beside it
    python -m tests.check_hosts HOST ...      really install them (several GB each), and read the test media

It needs the package index, so `make hosts-check` runs it and pytest does not.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.check_install import ROOT, check_main_job, check_real_media, check_server, run

UV = (sys.executable, "-m", "uv", "--quiet")
# The one version that every host supports.
PYTHON = "3.12"
SHOWN = ("av", "diffusers", "fastapi", "transformers")
ALL_EXTRAS = "cloud,enhance,models,ocr,ray,server"


class Host(NamedTuple):
    requirements: tuple[str, ...]
    extras: str = ALL_EXTRAS
    # Its own GPU kernels and the like, which not every index has. framewire needs none of them.
    left_out: tuple[str, ...] = ()
    # A program that uses the host itself with framewire, once both are installed.
    program: str | None = None


HOSTS = {
    "vllm-oldest": Host(("vllm==0.32.0",)),
    "vllm": Host(("vllm==0.36.0",)),
    "vllm-omni": Host(("vllm-omni==0.30.0", "vllm==0.30.0")),
    "sglang": Host(
        ("sglang[diffusion]==1.0.1",),
        left_out=(
            *("nccl-extensions", "sgl-deep-ep", "sgl-deep-gemm", "sgl-deepseek-recipe", "sgl-fa3"),
            *("sgl-flash-mla", "sglang-kernel", "tml-renderers"),
        ),
    ),
    "lerobot": Host(
        ("lerobot[dataset,diffusion,smolvla]==0.7.1",), program="tests/integrations/lerobot_dataset.py"
    ),
}


def resolve(host, folder):
    """Write pins.txt, and give the versions that matter to us."""
    (folder / "wanted.txt").write_text(
        "\n".join([*host.requirements, f"framewire[{host.extras}] @ {ROOT.as_uri()}"])
    )
    (folder / "left-out.txt").write_text("\n".join(host.left_out))
    run(
        *(
            *UV,
            "pip",
            "compile",
            folder / "wanted.txt",
            "--excludes",
            folder / "left-out.txt",
            "--no-annotate",
        ),
        *(
            "--python-version",
            PYTHON,
            "--python-platform",
            "x86_64-manylinux_2_36",
            "-o",
            folder / "pins.txt",
        ),
    )
    pins = (folder / "pins.txt").read_text().splitlines()
    return [pin for pin in pins if pin.partition("==")[0] in SHOWN]


def install_and_use(host, folder):
    run(*UV, "venv", "--python", PYTHON, folder / "env")
    run(*UV, "pip", "install", "--python", folder / "env", "--no-deps", "-r", folder / "pins.txt")
    os.chdir(folder)
    try:
        check_main_job(folder)
        check_real_media(folder)
        check_server(folder)
        if host.program:
            run(folder / "env/bin/python", ROOT / host.program, folder / "clip.mp4")
    finally:
        os.chdir(ROOT)


def main(names):
    for name in names or HOSTS:
        with tempfile.TemporaryDirectory() as folder:
            try:
                print(f"{name} resolves: {', '.join(resolve(HOSTS[name], Path(folder)))}", flush=True)
            except subprocess.CalledProcessError:
                sys.exit(f"framewire[{HOSTS[name].extras}] does not resolve beside {name}.")
            if names:
                install_and_use(HOSTS[name], Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
