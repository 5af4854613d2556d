"""The alerts and the dashboard, against promtool and against a real Prometheus and service."""

import json
import re
import sys
from contextlib import contextmanager

import httpx
import numpy as np
import yaml

import fieldgate
from fieldgate.bundle import SHIPPED, bundle_folders, read_bundle
from fieldgate.engine.streams.faults import lasting_faults
from fieldgate_training.problems import loop
from tests.deploy.programs import DEPLOY, free_ports, replaced, run, running
from tests.server.streaming import act, changed, loop_frames, send
from tests.serving import serve, wait_for

ALERTS = DEPLOY / "prometheus" / "alerts.yml"
CASES = DEPLOY / "prometheus" / "alerts.test.yml"
DASHBOARD = json.loads((DEPLOY / "grafana" / "dashboards" / "fieldgate.json").read_text())
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]


def test_the_rules_pass_their_cases():
    run("promtool", "check", "rules", ALERTS)
    run("promtool", "test", "rules", CASES)


def test_each_alert_has_a_case_and_says_what_to_do():
    alerts = [rule for rule in RULES if "alert" in rule]
    tested = set(re.findall(r'alertname="(\w+)"', CASES.read_text()))
    assert {rule["alert"] for rule in alerts} == tested
    linked = {"SensorFault", "PhysicsViolationsHigh", "ModelUncertaintyRising", "StreamSilent"}
    for rule in alerts:
        link = {"page"} if rule["alert"] in linked else set()
        assert rule["annotations"].keys() == {"summary", "action", *link}


def test_a_sound_stream_raises_no_alert_in_a_week(tmp_path):
    """The shipped gate's verdicts go through the server's test of faults, and then the rules."""
    gate = fieldgate.load("loop", threads=1)
    stream = gate.stream()
    readings, _ = loop.simulate(7 * 2880, np.random.default_rng(2027))
    verdicts = []
    for index, frame in enumerate(readings):
        verdicts.append(stream.push(frame, loop.STEP * index))
        assert verdicts[-1].decision == "accepted" or not lasting_faults([], stream.status(), index)
    decisions = np.array([verdict.decision for verdict in verdicts])
    assert (decisions != "accepted").sum() > 20

    def series(name, values, labels=""):
        return {"series": f'fieldgate_{name}{{model="loop"{labels}}}', "values": " ".join(values)}

    def counter(name, happened, labels=""):  # as scraped after every fifth frame
        return series(name, map(str, np.cumsum(happened)[::5]), f',source="a"{labels}')

    calibration, samples = gate.manifest.calibration, len(verdicts) // 5
    inputs = [
        {"series": 'up{job="fieldgate"}', "values": f"1x{samples}"},
        series("calibrated_false_alarm_ratio", [f"{calibration.false_alarm}x{samples}"]),
        series("calibrated_uncertainty_ratio", [f"{calibration.uncertainty_rate}x{samples}"]),
        counter("stream_frames_total", np.ones(len(verdicts))),
        *(
            counter("decisions_total", decisions == d, f',decision="{d}"')
            for d in fieldgate.Decision
        ),
    ]
    checks = [
        {"expr": "count_over_time(ALERTS[8d])", "eval_time": "7d", "exp_samples": []},
        {
            "expr": "count(fieldgate:rejections:run_length == 12)",  # so the rules did see it
            "eval_time": "6d",
            "exp_samples": [{"value": 4}],
        },
    ]
    case = {"interval": "150s", "input_series": inputs, "promql_expr_test": checks}
    cases = {"rule_files": [str(ALERTS)], "evaluation_interval": "5m", "tests": [case]}
    (tmp_path / "week.yml").write_text(json.dumps(cases))
    run("promtool", "test", "rules", tmp_path / "week.yml")


@contextmanager
def prometheus(checkout, target):
    """The shipped configuration and rules, with only the addresses and intervals changed."""
    config = checkout / "deploy" / "prometheus" / "prometheus.yml"
    changes = {
        "fieldgate:8000": f"127.0.0.1:{target}",
        "/run/secrets": checkout / "deploy" / "secrets",
        "scrape_interval: 5s": "scrape_interval: 1s",
        "evaluation_interval: 15s": "evaluation_interval: 1s",
    }
    config.write_text(replaced(config.read_text(), changes))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    command = [
        "prometheus",
        f"--config.file={config}",
        f"--storage.tsdb.path={checkout / 'tsdb'}",
        f"--web.listen-address={address}",
    ]
    with (
        running(command, checkout / "prometheus.log", f"http://{address}/-/ready"),
        httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False, timeout=30) as http,
    ):
        yield lambda path, **query: http.get(path, params=query).raise_for_status().json()["data"]


def test_a_failing_sensor_raises_the_alert_that_names_its_source(checkout):
    secrets = checkout / "deploy" / "secrets"
    name, _, keys = (secrets / "fieldgate.env").read_text().strip().partition("=")
    manifests = [read_bundle(folder).manifest for folder in bundle_folders(SHIPPED)]
    epinn = next(manifest for manifest in manifests if manifest.kind == "epinn")
    points = {"points": [[axis.range[0] for axis in epinn.coordinates.values()]]}

    with (
        serve("--silent-seconds", 1, env={name: keys}) as server,
        prometheus(checkout, server.port) as ask,
    ):

        def query(expression):
            return ask("/query", query=expression)["result"]

        def stream(fail_after):
            demo = [DEPLOY / "demo.py", "--url", server.url, "--key-file", secrets / "api-key"]
            options = ["--seconds=3", "--rate=50", "--seed=0", f"--fail-after={fail_after}"]
            run(sys.executable, *demo, *options)
            server.http.post(f"/v1/models/{epinn.name}/predict", json=points).raise_for_status()
            assert server.http.post("/v1/models/darcy/classify", content="{").status_code == 400

        wait_for(lambda: query("up == 1"))
        stream(fail_after=60)
        wait_for(lambda: query('count(fieldgate:fields:increase{window="5m"} == 150) == 5'))
        assert not query('ALERTS{source!="", alertname!="StreamSilent"}')

        stream(fail_after=0)
        wait_for(lambda: len(query('ALERTS{alertstate="firing"}')) >= 2)
        wait_for(lambda: query("sum(increase(fieldgate_points_total[1m])) > 0"))
        firing = [alert for alert in ask("/alerts")["alerts"] if alert["state"] == "firing"]
        alert, fault = sorted(firing, key=lambda alert: alert["labels"]["alertname"])
        assert fault["annotations"]["summary"] == "q1 at pump-2 is frozen"
        assert fault["annotations"]["page"].endswith("?model=loop&source=pump-2&sensor=q1")
        assert alert["labels"]["alertname"] == "PhysicsViolationsHigh"
        assert alert["labels"]["source"] == "well-3"
        assert re.match(r"well-3: [\d.]+% of its fields", alert["annotations"]["summary"])

        variables = {"$model": ".*", "$source": ".*", "$__rate_interval": "1m", "$__range": "5m"}

        def filled(expression):
            return re.sub(r"\$\w+", lambda variable: variables[variable[0]], expression)

        for panel in DASHBOARD["panels"]:
            for target in panel["targets"]:
                assert query(filled(target["expr"])), f"{panel['title']} is empty"
        for variable in DASHBOARD["templating"]["list"]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert ask(f"/label/{label}/values", **{"match[]": filled(series)})

        def faults(source):
            alerts = query(f'ALERTS{{alertname="SensorFault", source="{source}"}}')
            return {each["metric"]["sensor"]: each["metric"]["fault"] for each in alerts}

        sound = loop_frames(120)
        biased = changed(sound, 60, dp=lambda value: value + 60)[:100]
        scaled = changed(sound, 60, **dict.fromkeys(loop.NOISE, lambda value: 1.3 * value))
        send(server, "a", {"frames": biased})
        send(server, "b", {"frames": scaled})
        wait_for(lambda: (faults("a"), faults("b")) == ({"dp": "bias"}, {"all": "gain"}))
        frozen = changed(sound, 0, dp=lambda _: biased[-1]["readings"]["dp"])
        send(server, "a", {"frames": frozen[100:]})
        act(server, "b", "accept")
        wait_for(lambda: (faults("a"), faults("b")) == ({"dp": "frozen"}, {}))
        act(server, "a", "mute", "dp")
        wait_for(lambda: not faults("a"))

        silent = wait_for(lambda: query('ALERTS{alertname="StreamSilent", source="pump-2"}'))
        assert silent[0]["metric"]["model"] == "loop"
        evaluated = [rule for group in ask("/rules")["groups"] for rule in group["rules"]]
        assert [rule["health"] for rule in evaluated] == ["ok"] * len(RULES)
        used = {name for rule in RULES for name in re.findall(r"fieldgate_\w+", rule["expr"])}
        assert used <= set(ask("/label/__name__/values"))
        run("promtool", "check", "metrics", input=server.http.get("/metrics").text)
