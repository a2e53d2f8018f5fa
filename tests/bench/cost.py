"""Turns budgets.csv and log-bytes.csv, which tests hold the code to, into dollars at us-east-1 list prices."""

import argparse
import csv
import re

from measure import ROOT, Sample, print_table

# Dollars for a million of each.
GATEWAY_REQUESTS = 1.00
INVOCATIONS = 0.20
GB_SECONDS = 16.6667  # On x86_64.
WRITE_UNITS, READ_UNITS = 0.625, 0.125
SQS_REQUESTS = 0.40 + 0.10  # The surcharge for fair queues is put on every request.
S3_PUTS, S3_GETS = 5.00, 0.40
# Dollars for a GB.
LOGS, TRANSFER = 0.50, 0.09
TABLE_MONTH, BUCKET_MONTH = 0.25 + 0.20, 0.023  # A table's includes point-in-time recovery.
# Dollars a month for each.
ALARM, METRIC, SECRET, DASHBOARD = 0.10, 0.30, 0.40, 3.00

# Assumed, since only a real account could measure them.
SECONDS = {"Ingest": 0.040, "Processor": 0.150, "Sweeper": 0.300}
SWEEP_LOG_BYTES = 1_000
OVERHEAD_BYTES = 400  # For each row: its timeline entry, and DynamoDB's 100 bytes on each.
STATEMENT_BYTES = 1_000  # One PostgreSQL transaction, without a resource's state.
IDLE_POLLS_A_MINUTE = 30  # Two queues, five pollers each, 20 s long polls.

KEPT_MONTHS = 35 / 30
# By the Monitoring parameter: the sweeper's eleven and reconciliation's three, or only Sweeps.
IDLE_METRICS = {"full": 14, "essential": 1}
MILLION_BYTES_IN_GB = 1e6 / 2**30
TEMPLATE = (ROOT / "infra/template.yaml").read_text()


# The gateway's line in the template's format, with typical values. Lambda logs none for an invocation that succeeds.
ACCESS_LINE = (
    '{"time":"05/Jan/2027:09:30:00 +0000","request":"xxxxxxxxxxxxxxxx","route":"ANY /in/{token}", "method":"POST",'
    '"status":"200","ms":"45", "ip":"203.0.113.100","error":"-", "integration":"-"}'
)
# PutLogEvents counts this much more for each line. That the bill does too is unconfirmed.
LINE_OVERHEAD = 26


def read_table(name):
    with (ROOT / "tests/data" / name).open() as file:
        return {row.pop("case"): {key: float(value) for key, value in row.items()} for row in csv.DictReader(file)}


def log_bytes(attempts, batch):
    """For one event: what we print, as measured, and what AWS adds."""
    printed = {case: row["bytes"] + row["lines"] * LINE_OVERHEAD for case, row in read_table("log-bytes.csv").items()}
    return len(ACCESS_LINE) + LINE_OVERHEAD + printed["ingest"] + attempts * printed[f"processor of {batch}"] / batch


def invocations(function):
    """Dollars for a million, at the memory that the template gives it."""
    megabytes = re.search(rf"(?ms)^  {function}Function:.*?MemorySize: (?:!Ref )?(\w+)", TEMPLATE)[1]
    if not megabytes.isdigit():
        megabytes = re.search(rf"(?ms)^  {megabytes}:.*?Default: (\d+)", TEMPLATE)[1]
    return INVOCATIONS + GB_SECONDS * SECONDS[function] * int(megabytes) / 1024


def capacity(budget):
    return budget["write_units"] * WRITE_UNITS + budget["read_units"] * READ_UNITS


def bytes_leaving_aws(case, attempts, body_bytes):
    """PostgreSQL is taken to be outside AWS, as a URL is, and a resource's state to be as large as its event."""
    if case.startswith("http") or case == "one retry":
        return int(case.partition("branches: ")[2] or attempts) * body_bytes
    others = {
        "project; send state": body_bytes,
        "postgres": STATEMENT_BYTES,
        "project; postgres mirror": STATEMENT_BYTES + body_bytes,
    }
    return others.get(case, 0)


def per_million(case, budget, batch=1):
    """Dollars by service, when the processor takes `batch` messages at a time."""
    attempts = {"duplicate": 0, "one retry": 2}.get(case, 1)
    size = case.removeprefix("http ")
    body_bytes = 100_000 if budget["s3_puts"] else len(Sample(size if size in ("small", "large") else "typical").body)
    kept = (budget["row_bytes"] + OVERHEAD_BYTES) * TABLE_MONTH + budget["s3_puts"] * body_bytes * BUCKET_MONTH
    return {
        "API Gateway": GATEWAY_REQUESTS,
        "Lambda": invocations("Ingest") + attempts * invocations("Processor") / batch,
        "DynamoDB requests": capacity(budget),
        "SQS": (budget["sqs_sends"] + 2 * attempts / batch) * SQS_REQUESTS,
        "S3 requests": budget["s3_puts"] * S3_PUTS + budget["s3_gets"] * S3_GETS,
        "Logs": log_bytes(attempts, batch) * MILLION_BYTES_IN_GB * LOGS,
        "Storage for 35 days": kept * MILLION_BYTES_IN_GB * KEPT_MONTHS if attempts else 0,
        "Transfer to the internet": bytes_leaving_aws(case, attempts, body_bytes) * MILLION_BYTES_IN_GB * TRANSFER,
    }


def idle_month(sweep, monitoring):
    minutes = 30 * 24 * 60 / 1e6
    runs = minutes * (1 + 1 / 5)  # Reconciliation is priced as one more sweep every five minutes.
    alarms, secrets = (
        TEMPLATE.count(f"Type: AWS::{kind}\n") for kind in ("CloudWatch::Alarm", "SecretsManager::Secret")
    )
    return {
        "Metrics": IDLE_METRICS[monitoring] * METRIC,
        "Dashboard": DASHBOARD if monitoring == "full" else 0,
        f"{alarms} alarms": alarms * ALARM,
        f"{secrets} secrets": secrets * SECRET,
        "Polling empty queues": minutes * IDLE_POLLS_A_MINUTE * SQS_REQUESTS,
        "Sweeper": runs * (invocations("Sweeper") + capacity(sweep) + SWEEP_LOG_BYTES * MILLION_BYTES_IN_GB * LOGS),
    }


def print_bill(head, *columns):
    rows = [[name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0]]
    print_table(head, [*rows, ["Total", *(f"{sum(column.values()):.2f}" for column in columns)]])


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    budgets = read_table("budgets.csv")
    sweep = budgets.pop("idle sweep")
    shown = {"DynamoDB calls": "dynamodb_calls", "Write units": "write_units", "Read units": "read_units"}
    rows = []
    for case, budget in budgets.items():
        totals = [f"{sum(per_million(case, budget, batch).values()):.2f}" for batch in (1, 10)]
        rows.append([case, *(f"{budget[column]:g}" for column in shown.values()), *totals])
    print_table(["Case", *shown, "$ a million, singly", "$ a million, in tens"], rows)
    typical = [per_million("http typical", budgets["http typical"], batch) for batch in (1, 10)]
    print_bill(["$ a million, http typical", "Singly", "In tens"], *typical)
    idle = [idle_month(sweep, monitoring) for monitoring in IDLE_METRICS]
    print_bill(["Idle stack, $ a month", *(f"`{monitoring}`" for monitoring in IDLE_METRICS)], *idle)


if __name__ == "__main__":
    main()
