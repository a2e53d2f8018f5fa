"""The metrics that CloudWatch would take from a function's log. MiniStack stores metric filters, but runs none."""

import json
import re
from dataclasses import dataclass

from support.template import of_type


@dataclass(frozen=True)
class Point:
    name: str
    unit: str | None
    dimensions: dict[str, str]
    value: float


def points(function, log):
    for document in (json.loads(line) for line in log.splitlines() if line.startswith("{")):
        yield from _embedded(document)
        yield from _filtered(document, f"{function.title()}Logs")


def _embedded(document):
    for directive in document.get("_aws", {}).get("CloudWatchMetrics", []):
        assert directive["Namespace"] == "signfor"
        for metric in directive["Metrics"]:
            values = document[metric["Name"]]
            for names in directive["Dimensions"]:
                for value in values if isinstance(values, list) else [values]:
                    yield Point(metric["Name"], metric.get("Unit"), {name: document[name] for name in names}, value)


def _filtered(document, group):
    for declared in of_type("AWS::Logs::MetricFilter").values():
        terms = declared["FilterPattern"].removeprefix("{ ").removesuffix(" }").split(" && ")
        needed = {re.fullmatch(r'\$\.(\w+) = (\*|"\*")', term)[1] for term in terms}
        if declared["LogGroupName"] == {"Ref": group} and needed <= document.keys():
            (metric,) = declared["MetricTransformations"]
            assert metric["MetricNamespace"] == "signfor"
            dimensions = {one["Key"]: _selected(document, one["Value"]) for one in metric["Dimensions"]}
            value = float(_selected(document, metric["MetricValue"]))
            yield Point(metric["MetricName"], metric.get("Unit"), dimensions, value)


def _selected(document, selector):
    return document[selector[2:]] if selector.startswith("$.") else selector
