"""docs/restoring.md, rehearsed: tables are copied during a run, the run goes on, and a new stack adopts the copies.

A deployed function calls a provider's API only on a public address, so reconciliation cannot reach a mock. The events
that the copies never saw come back as the provider's resends instead.
"""

import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime, timezone

import pytest

from effects.partner import API_KEY, Partner
from support.cli import Cli
from support.json_api import Reply
from support.ministack import Stack
from support.paths import FUNCTIONS, RELEASED
from support.senders import APP_SECRET, ENV, STRIPE_SECRET, incompressible, stripe_event, stripe_headers
from support.upgrade import ReleasedCli, released_binary
from support.wait import wait_for

# Retries are an hour apart, so an event moves only when the test says so, and the copies are of a known state.
CONFIG = """
[effect.credit]
kind = "ledger"
key = "{{data.object.reference}}"
balance = "{{data.object.customer}}"
amount = "{{data.object.amount}}"

[effect.app]
kind = "http"
url = "{app}"
secret = {{ env = "APP_SIGNING_SECRET" }}
allow_private = true
allow_http = true
retry = {{ first = "1h" }}

[[endpoint]]
tenant = "acme"
source = "billing"
secret = {{ env = "STRIPE_WEBHOOK_SECRET" }}

[source.billing]
provider = "stripe"
"""
OPERATION = """
[[source.billing.route]]
types = "refund.{name}"
steps = ["app", "{name}", "credit"]

[effect.{name}]
kind = "operation"
identity = "refund:{{data.object.reference}}"
url = "{partner}/refunds"
allow_private = true
allow_http = true
auth = {{ bearer = {{ env = "PARTNER_API_KEY" }} }}
json = {{ reference = "{{data.object.reference}}" }}
reference = "id"
retry = {{ first = "1h" }}
{safeguard}
"""
LOOKUP = """
lookup.url = "PARTNER/refunds?reference={data.object.reference}"
lookup.found = "refunds.0.id"
lookup.attempts = 1
lookup.first = "20ms"
"""
SAFEGUARDS = {
    "blind": "",
    "looked-up": LOOKUP,
    "keyed": LOOKUP + 'idempotency = { header = "Idempotency-Key", lifetime = "24h" }',
}
# What the copies hold of an event, and what the old stack went on to do.
STAGES = (
    "finished",  # Done.
    "unstarted",  # At its first step, with no operation yet. Then refunded.
    "refused",  # Its operation is pending, after a 429. Then refunded.
    "unsent",  # At its first step, and never refunded.
    "lost",  # Nothing. Then received and refunded.
)
AMOUNT = 500
TABLES = ("InboxTable", "ControlTable", "StateTable")


def names(*stages):
    return [f"{stage}_{safeguard}" for stage in stages for safeguard in SAFEGUARDS]


def refund(name):
    """An event whose id, and the partner's reference, is `name`."""
    stage, _, safeguard = name.partition("_")
    # Large, so that its body is in the bucket.
    note = incompressible(64_000) if stage == "unstarted" else ""
    return stripe_event(name, f"refund.{safeguard}", reference=name, customer="cus_1", amount=AMOUNT, note=note)


EVENTS = {name: refund(name) for name in names(*STAGES, "later")}


@dataclass(frozen=True)
class Old:
    stack: Stack
    signfor: Cli
    url: str
    restore: dict[str, str]


@dataclass(frozen=True)
class Held:
    """The new stack, once the events that it was sent have met the pause."""

    rows: dict[str, dict]
    status: str
    calls: list
    balance: int


def send(aws, url, *bodies):
    for body in bodies:
        reply = aws.call("POST", url, body, stripe_headers(body))
        assert reply.status_code == 200, reply.text


def wait_for_all(signfor, event_ids, *outcomes):
    """Returns every row by its event's id, once these have one of `outcomes` as their state or their reason."""

    rows = {}

    def stragglers():
        rows.update({row["event_id"]: row for row in signfor.events()})
        seen = {name: [rows.get(name, {}).get(field) for field in ("state", "reason", "detail")] for name in event_ids}
        return {name: fields for name, fields in seen.items() if set(fields).isdisjoint(outcomes)}

    wait_for(f"events to be one of {outcomes}", stragglers, lambda left: not left)
    return rows


def hurry(signfor, rows, event_ids):
    """Spares the wait for a retry."""
    signfor.run("replay", "--now", *(rows[name]["id"] for name in event_ids), "--yes")


def balance(signfor):
    return int(signfor.one("ledger", "balances", "--tenant", "acme", "--source", "billing")["amount"])


def copy_tables(aws, stack, label):
    """Returns the parameters that adopt the copies."""
    parameters = {"RestoredTo": datetime.now(timezone.utc).isoformat()}
    for table in TABLES:
        copy = parameters[f"Adopt{table}"] = f"{label}-{table}"
        aws.client("dynamodb").restore_table_to_point_in_time(
            SourceTableName=stack.outputs[f"{table}Name"], TargetTableName=copy, UseLatestRestorableTime=True
        )
    return parameters


def functions(stack):
    return [stack.resources[f"{function.title()}Function"] for function in FUNCTIONS]


@pytest.fixture(scope="module")
def partner():
    with Partner() as mock:
        yield mock


@pytest.fixture(scope="module")
def starter(module_app):
    return {"Provider": "stripe", "ForwardUrl": module_app.url, "ForwardUrlIsPrivate": "true"}


@pytest.fixture(scope="module")
def old(aws, bundle, starter, module_app, partner, tmp_path_factory):
    stack = aws.deploy(bundle, "original", **starter)
    env = aws.environment | ENV | {"PARTNER_API_KEY": API_KEY}
    signfor = Cli(tmp_path_factory.mktemp("original"), env, options=("--stack", stack.name))
    operations = [
        OPERATION.format(name=name, partner=partner.url, safeguard=text.replace("PARTNER", partner.url))
        for name, text in SAFEGUARDS.items()
    ]
    (signfor.directory / "signfor.toml").write_text(CONFIG.format(app=module_app.url) + "".join(operations))
    signfor.run("apply", "--yes")
    signfor.run("secrets", "set", "starter/provider", "--yes", stdin=STRIPE_SECRET)
    # MiniStack generates one with punctuation, which cannot sign.
    signfor.run("secrets", "set", "starter/forward", "--yes", stdin=APP_SECRET)
    url = signfor.url_of("billing")

    failing = set(names("unstarted", "unsent"))
    module_app.status_for = lambda delivery: 503 if delivery.json["id"] in failing else 200
    for name in names("refused"):
        partner.refuses_with(name, Reply(429))
    send(aws, url, *(EVENTS[name] for name in names("finished", "unstarted", "unsent", "refused")))
    wait_for_all(signfor, names("finished"), "done")
    rows = wait_for_all(signfor, names("unstarted", "unsent", "refused"), "retrying")

    restore = copy_tables(aws, stack, "first")

    failing.clear()
    # Its look-up will miss it, which leaves only the key to prevent a second refund.
    partner.applies_then("lost_keyed", None, lag=1)
    hurry(signfor, rows, names("unstarted", "refused"))
    send(aws, url, *(EVENTS[name] for name in names("lost")))
    wait_for_all(signfor, names("unstarted", "refused", "lost"), "done")
    assert sorted(made["reference"] for made in partner.refunds) == sorted(set(names(*STAGES)) - set(names("unsent")))

    for function in functions(stack):
        aws.client("lambda").put_function_concurrency(FunctionName=function, ReservedConcurrentExecutions=0)
    return Old(stack, signfor, url, restore)


@pytest.fixture(scope="module")
def stack(aws, bundle, starter, old):
    """It also has the options that no other test deploys."""
    return aws.deploy(
        bundle,
        "restored",
        **starter,
        **old.restore,
        AdoptBucket=old.stack.outputs["BucketName"],
        AdoptSecretsOf=old.stack.name,
        StarterToken=old.stack.outputs["WebhookUrl"].rpartition("/")[2],
        Monitoring="essential",
        DeletionProtection="true",
        Tracing="true",
    )


@pytest.fixture(scope="module")
def signfor(aws, stack, tmp_path_factory):
    """With no config file and no secret, so that whatever works was adopted."""
    return Cli(tmp_path_factory.mktemp("restored"), aws.environment, options=("--stack", stack.name))


@pytest.fixture(scope="module")
def url(old, stack):
    """The old token at the new stack's host."""
    return old.url.replace(old.stack.outputs["PublicUrl"], stack.outputs["PublicUrl"])


@pytest.fixture(scope="module")
def held(aws, stack, signfor, url, module_app, partner):
    delivered, called = len(module_app.deliveries), len(partner.calls)
    # Before any call to the operator API, which is what stores the pause.
    send(aws, url, *(EVENTS[name] for name in names("lost", "finished")))
    send(aws, stack.outputs["WebhookUrl"], stripe_event("forwarded"))
    wait_for("a processor to run", lambda: aws.function_logs(stack, "processor"))

    rows = wait_for_all(signfor, [*names("lost"), "forwarded"], "paused")
    assert aws.invoke(stack.resources["SweeperFunction"], {"job": "sweep"})["failed_jobs"] == 0
    status = signfor.run("status", status=None).text
    return Held(rows, status, module_app.deliveries[delivered:] + partner.calls[called:], balance(signfor))


@pytest.fixture(scope="module")
def resumed(signfor, held):
    """Each event's state, once none is under way."""
    signfor.run("resume", "--keep-others", "--yes")
    hurry(signfor, held.rows, names("unstarted", "refused", "unsent"))
    return {name: row["state"] for name, row in wait_for_all(signfor, list(held.rows), "done", "unknown").items()}


@pytest.fixture(scope="module")
def resolved(signfor, partner, resumed):
    """A person has asked the partner about each unknown operation."""
    for operation in signfor.json("operations", "list", "--state", "unknown"):
        was_made = partner.refunds_for(operation["identity"].removeprefix("refund:"))
        signfor.run("operations", "resolve", operation["id"], "succeeded" if was_made else "resend", "--yes")
    wait_for_all(signfor, list(resumed), "done")


def test_the_old_tokens_and_secrets_work_on_the_new_stack(old, stack, signfor, url, held):
    assert url != old.url
    assert signfor.url_of("billing") == url
    assert set(held.rows) == {*names(*STAGES), "forwarded"}


def test_nothing_runs_before_resume_and_status_says_why(held):
    assert held.calls == []
    assert held.balance == AMOUNT * len(names("finished"))
    assert {name for name, row in held.rows.items() if row["state"] == "done"} == set(names("finished"))
    assert "the restore" in held.status


def test_after_resume_only_a_refund_that_nothing_can_settle_is_parked(resumed):
    parked = {name for name, state in resumed.items() if state != "done"}

    assert parked == {"unstarted_blind", "refused_blind", "unsent_blind", "lost_blind", "unsent_looked-up"}


@pytest.mark.usefixtures("resolved")
def test_every_refund_is_made_once_and_credited_once(signfor, partner):
    everything = names(*STAGES)

    assert {name: len(partner.refunds_for(name)) for name in everything} == dict.fromkeys(everything, 1)
    assert balance(signfor) == AMOUNT * len(everything)


@pytest.mark.usefixtures("resumed")
def test_a_refund_that_its_look_up_misses_is_sent_again_under_the_same_key(partner):
    first, second = partner.posts_for("lost_keyed")

    assert first.headers["idempotency-key"] == second.headers["idempotency-key"]


@pytest.mark.usefixtures("resumed")
def test_what_was_delivered_since_is_delivered_again_under_the_same_key(module_app):
    for name, deliveries in [*((name, 3) for name in names("unstarted")), *((name, 2) for name in names("lost"))]:
        keys = [delivery.key for delivery in module_app.deliveries_of(EVENTS[name])]
        assert keys == [keys[0]] * deliveries


@pytest.mark.usefixtures("resolved")
def test_an_event_that_arrives_after_resume_is_refunded_with_no_doubt(aws, signfor, url, partner):
    send(aws, url, *(EVENTS[name] for name in names("later")))

    wait_for_all(signfor, names("later"), "done")
    assert [(len(partner.posts_for(name)), partner.lookups_for(name)) for name in names("later")] == [(1, [])] * 3


@pytest.mark.usefixtures("resolved")
def test_the_new_stacks_own_tables_and_bucket_stay_empty(aws, stack):
    tables = [stack.resources[table] for table in TABLES]

    assert [aws.client("dynamodb").scan(TableName=table)["Items"] for table in tables] == [[], [], []]
    assert "Contents" not in aws.client("s3").list_objects_v2(Bucket=stack.resources["Bucket"])


@pytest.mark.usefixtures("held")
def test_essential_monitoring_publishes_what_is_held_and_no_zero(aws, stack):
    log = wait_for("the sweep's metrics", lambda: aws.function_logs(stack, "sweeper"), lambda log: '"Sweeps"' in log)

    assert '"Held"' in log
    assert '"Dead"' not in log
    assert "Dashboard" not in stack.resources
    assert "DashboardUrl" not in stack.outputs


@pytest.mark.usefixtures("resolved")
def test_going_back_in_place_keeps_the_urls_and_pauses_again(aws, bundle, stack, signfor, url, partner):
    restore, forgotten = copy_tables(aws, stack, "second"), refund("forgotten_looked-up")
    send(aws, url, forgotten)
    signfor.wait_for_event("forgotten_looked-up")

    updated = aws.deploy(bundle, stack.name, **restore)

    assert updated.resources == stack.resources
    assert (signfor.url_of("billing"), updated.outputs["WebhookUrl"]) == (url, stack.outputs["WebhookUrl"])
    send(aws, url, forgotten)
    signfor.wait_for_event("forgotten_looked-up", "received", reason="paused")
    signfor.run("resume", "--yes")
    signfor.wait_for_event("forgotten_looked-up")
    assert len(partner.posts_for("forgotten_looked-up")) == 1


@pytest.mark.usefixtures("resolved")
def test_ingest_goes_on_accepting_after_a_downgrade_to_the_release(aws, old, starter, tmp_path):
    """On the old stack, whose tables hold today's records, because a stack of its own would take as long again."""
    lambdas, ingest = aws.client("lambda"), old.stack.resources["IngestFunction"]
    for function in functions(old.stack):
        lambdas.delete_function_concurrency(FunctionName=function)
    todays_code = lambdas.get_function_configuration(FunctionName=ingest)["CodeSha256"]
    dist = RELEASED / "src" / "scripts" / "dist"
    subprocess.run([sys.executable, dist, "--from", released_binary().parent, "--out", tmp_path], check=True)

    # MiniStack's poller fails on any number that the release's template does not spell out.
    downgraded = aws.deploy(tmp_path, old.stack.name, **starter, ProcessorConcurrency=5)

    assert lambdas.get_function_configuration(FunctionName=ingest)["CodeSha256"] != todays_code
    signfor = ReleasedCli(tmp_path, aws.environment, options=("--stack", downgraded.name))
    before = signfor.one("events", "find", "finished_blind")
    send(aws, old.url, EVENTS["finished_blind"], refund("downgraded_blind"))
    send(aws, old.stack.outputs["WebhookUrl"], stripe_event("downgraded_starter"))
    signfor.wait_for_event("downgraded_blind")
    signfor.wait_for_event("downgraded_starter")
    assert signfor.one("events", "find", "finished_blind") == before
