"""Requests that schemathesis invents from the OpenAPI file. The server may contact no host that they name."""

import os
import subprocess
import sys

from tests.server.helpers import PuppetServer, completion
from tests.support.needs import need_module
from tests.support.upstream import upstream

need_module("schemathesis")
CHECKS = "not_a_server_error,response_schema_conformance,content_type_conformance,status_code_conformance"


def test_no_request_gives_a_500_or_a_reply_that_the_file_does_not_describe(tmp_path):
    small = "--max-generated-pixels", 20_000, "--max-output-frames", 64
    with (
        upstream(completion("Fine.")) as model,
        PuppetServer(tmp_path, "--upstream", model.url, *small) as server,
    ):
        options = {
            "--checks": CHECKS,
            "--phases": os.environ.get("FRAMEWIRE_FUZZ_PHASES", "examples,fuzzing"),
            "--max-examples": os.environ.get("FRAMEWIRE_FUZZ_EXAMPLES", "10"),
            "--seed": "1",
            "--suppress-health-check": "all",
            "--generation-database": "none",
        }
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        command += [f"{name}={value}" for name, value in options.items()]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
        assert ran.returncode == 0, ran.stdout[-8000:] + ran.stderr[-2000:]
        assert server.log.count(" POST ") > 100
        assert "Traceback" not in server.log
