"""Every command, option, method setting and environment variable of release 0.1.0 is still accepted."""

import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import zip_longest
from pathlib import Path
from threading import Thread

import pytest

OPTIONS = json.loads((Path(__file__).parent / "data" / "options.json").read_bytes())
SETTINGS = json.loads((Path(__file__).parent / "data" / "settings.json").read_bytes())
CHOICES = [
    ("locate", ("default", "signature", "inliers", "attention")),
    ("evaluate", ("pittsburgh", "tokyo", "oxford", "ukb")),
    ("build", ("eight", "pittsburgh")),
    ("ablate", ("delf", "mfc")),
]


@pytest.fixture
def recorded_requests(monkeypatch):
    """The requests to a local server that refuses them all. It is the proxy too, so that none leaves the machine."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["Authorization"]))
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("https_proxy", url)
        monkeypatch.setenv("SIGHTLINE_PANORAMAX_URL", f"{url}/panoramax")
        monkeypatch.setenv("SIGHTLINE_MAPILLARY_URL", f"{url}/mapillary")
        yield requests
        server.shutdown()


def write_onnx_model(path):
    from onnx import TensorProto, helper, save

    graph = helper.make_graph(
        [helper.make_node("GlobalAveragePool", ["image"], ["descriptor"])],
        "mean",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ("batch", 3, "height", "width"))],
        [helper.make_tensor_value_info("descriptor", TensorProto.FLOAT, None)],
    )
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


@pytest.mark.parametrize("command", OPTIONS)
def test_command_lists_released_options(run_command, command):
    option_lines = re.findall(r"^  (-\S+(?:(?:,| /) -\S+)*)", run_command(command, "--help").stdout, re.MULTILINE)
    assert set(re.findall(r"--[\w-]+", " ".join(option_lines))) >= set(OPTIONS[command])


@pytest.mark.parametrize(("command", "choices"), CHOICES)
def test_command_lists_released_choices(run_command, command, choices):
    assert set(re.findall(r"\w+", run_command(command, "--help").stdout)) >= set(choices)


def test_version_option(run_command):
    assert re.fullmatch(r"Sightline \d+\.\d+\.\d+\S*\n", run_command("--version").stdout)


@pytest.mark.parametrize("method", SETTINGS)
def test_method_accepts_released_settings(run_command, data_directory, tmp_path, method):
    """Settings are validated before the weights are loaded, so the missing weights prove that they were accepted."""
    (weights_directory := tmp_path / "no-weights").mkdir()
    choices = SETTINGS[method] | ({"model": [write_onnx_model(tmp_path / "mean.onnx")]} if method == "onnx" else {})

    def get_build_error(name, settings):
        arguments = (tmp_path / f"{name}.sightline", data_directory / "queries.csv", "--weights", weights_directory)
        flags = (f"--set={key}={value}" for key, value in settings.items())
        return run_command("build", *arguments, "--method", method, *flags, exit_code=1).stderr

    for index, values in enumerate(zip_longest(*choices.values())):
        settings = {key: value for key, value in zip(choices, values, strict=True) if value is not None}
        assert "no-weights" in get_build_error(index, settings)
    assert "no-weights" not in get_build_error("invalid", {"unknown_setting": 1})


@pytest.mark.parametrize("variable", ["SIGHTLINE_DEVICE", "SIGHTLINE_WEIGHTS"])
def test_runtime_environment_variable(run_command, database_path, data_directory, monkeypatch, variable):
    monkeypatch.setenv(variable, "invalid_value")
    assert "invalid_value" in run_command("locate", database_path, data_directory / "pinned.jpg", exit_code=1).stderr


@pytest.mark.parametrize(("service", "authorization"), [("panoramax", None), ("mapillary", "OAuth test-token")])
def test_service_environment_variables(run_command, recorded_requests, monkeypatch, tmp_path, service, authorization):
    monkeypatch.setenv("MAPILLARY_TOKEN", "test-token")
    run_command("build", tmp_path / "new.sightline", f"{service}:9.5,48.5,9.501,48.501", "--check", exit_code=1)
    assert {(path.split("/")[1], header) for path, header in recorded_requests} == {(service, authorization)}
