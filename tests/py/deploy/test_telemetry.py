"""What the deployed functions print, at trace level, after every kind of traffic and fault."""

import json
import re

import pytest

from support import cloudwatch, secrecy
from support.cloudwatch import Point
from support.paths import FUNCTIONS
from support.senders import id_of, new_id, stripe_headers
from support.template import of_type, properties
from support.wait import wait_for

NO_SENDING = {"Version": "2012-10-17", "Statement": [{"Effect": "Deny", "Action": "sqs:SendMessage", "Resource": "*"}]}


@pytest.fixture(scope="module")
def logs(aws, stack, signfor, traffic):
    """Returns a function that reads every function's log."""
    invoice = new_id(secrecy.PROVIDER_ID)
    for late in (secrecy.event(id=invoice, created=101), secrecy.event(id=invoice, created=100)):
        traffic.send(late)
        signfor.wait_for_event(id_of(late))
    for event_id, state in traffic.send_every_kind().items():
        signfor.wait_for_event(event_id, state)

    without_secret = signfor.one("endpoints", "add", "--tenant", f"{secrecy.TENANT}-2", "--source", "billing")["url"]
    body = secrecy.event()
    assert aws.call("POST", without_secret, body, stripe_headers(body)).status_code == 503

    denial = {"RoleName": stack.resources["IngestRole"], "PolicyName": "outage"}
    aws.client("iam").put_role_policy(**denial, PolicyDocument=json.dumps(NO_SENDING))
    try:
        traffic.send(secrecy.event())
    finally:
        aws.client("iam").delete_role_policy(**denial)

    for job in ("sweep", "reconcile"):
        aws.invoke(stack.resources["SweeperFunction"], {"job": job})
    aws.invoke(stack.outputs["ReplayFunctionName"], {"filter": {"tenant": secrecy.TENANT, "state": "quarantined"}})
    return lambda: "\n".join(aws.function_logs(stack, function) for function in FUNCTIONS)


def watched():
    """The name and dimensions of each of our own metrics that an alarm or the dashboard names."""
    for alarm in of_type("AWS::CloudWatch::Alarm").values():
        if alarm["Namespace"] == "signfor":
            yield alarm["MetricName"], frozenset(dimension["Name"] for dimension in alarm["Dimensions"])
    for widget in json.loads(properties("Dashboard")["DashboardBody"]["Fn::Sub"])["widgets"]:
        for first, *rest in widget["properties"]["metrics"]:
            if isinstance(first, dict):
                dimensions, name = re.search(r'\{signfor,(.*?)\}.*MetricName="(\w+)"', first["expression"]).groups()
                yield name, frozenset(dimensions.split(","))
            elif first == "signfor":
                name, *pairs = (part for part in rest if isinstance(part, str))
                yield name, frozenset(pairs[::2])


def published(aws, stack):
    return [point for name in FUNCTIONS for point in cloudwatch.points(name, aws.function_logs(stack, name))]


def test_every_watched_metric_is_published_with_those_dimensions(logs, aws, stack):
    wanted = set(watched())
    assert ("Processed", frozenset({"Stack", "Source", "Status"})) in wanted

    def missing():
        return wanted - {(point.name, frozenset(point.dimensions)) for point in published(aws, stack)}

    wait_for("no metric to be missing", missing, lambda names: not names, 20)
    points = published(aws, stack)
    assert {point.dimensions["Stack"] for point in points} == {stack.name}
    assert all(isinstance(value, str) for point in points for value in point.dimensions.values())
    assert all(isinstance(point.value, int | float) for point in points)
    # CloudWatch keeps the same name in two units apart.
    assert len({(point.name, point.unit) for point in points}) == len({point.name for point in points})


@pytest.mark.parametrize("function", ["ingest", "processor"])
def test_the_filters_publish_all_that_an_ordinary_events_short_line_stands_for(logs, aws, stack, function):
    lines = aws.function_logs(stack, function).splitlines()
    short = [line for line in lines if '"Stack"' in line and '"_aws"' not in line]
    assert short

    for line in short:
        values = json.loads(line)
        alone = {"Stack": stack.name}
        by_source = alone | {"Source": values["Source"]}
        if function == "ingest":
            expected = [
                Point("Received", None, alone, 1),
                Point("Received", None, by_source, 1),
                Point("HandlerLatency", "Milliseconds", alone, values["ms"]),
                Point("InsertLatency", "Milliseconds", alone, values["insert_ms"]),
            ]
        else:
            expected = [
                Point("Processed", None, alone, 1),
                Point("Processed", None, by_source | {"Status": values["Status"]}, 1),
                Point("ProcessingSeconds", "Seconds", alone, values["seconds"]),
                Point("Failures", None, alone, 0),
            ]
        assert list(cloudwatch.points(function, line)) == expected


@pytest.mark.parametrize("function", ["ingest", "processor"])
def test_the_filters_count_no_other_line(logs, aws, stack, function):
    lines = aws.function_logs(stack, function).splitlines()
    documents = [json.loads(line) for line in lines if line.startswith("{")]
    others = [document for document in documents if "_aws" in document or "Stack" not in document]
    assert others

    without_definitions = "\n".join(json.dumps(document | {"_aws": {}}) for document in others)
    assert list(cloudwatch.points(function, without_definitions)) == []


def test_trace_logs_hold_no_payload_secret_or_identity(logs, traffic, receiver):
    log = logs()

    assert "sf_" in log
    assert traffic.found_in(log, receiver.deliveries) == {}
