"""Changing the config of a running `signfor dev`: on save, by `apply`, and back again."""

import json

from support.dev import Dev
from support.wait import wait_for

ENV = {"SECRET": "whsec_test"}
ROUTES = """\
[[source.stripe.route]]
types = "invoice.*"
steps = "latest"

[effect.latest]
kind = "project"
"""


class Reloading(Dev):
    reloads = True


def endpoint(tenant):
    return f'[[endpoint]]\ntenant = "{tenant}"\nsource = "stripe"\nsecret = {{ env = "SECRET" }}\n'


def urls(dev):
    return {row["tenant"]: row["url"] for row in dev.json("endpoints", "list")}


def test_a_saved_file_is_applied_and_a_wrong_one_leaves_the_last_good_config(start_dev, tmp_path):
    (tmp_path / "team.toml").write_text(endpoint("acme"))
    dev = start_dev("include = 'team.toml'\n" + ROUTES, ENV, tmp_path, Reloading)

    (tmp_path / "team.toml").write_text(endpoint("acme") + "tenannt = 1")
    log = wait_for("the refusal", dev.stderr.read_text, lambda log: "The last good one stays" in log)
    assert "team.toml:5" in log
    dev.run("trigger", "stripe", "invoice.paid")

    (tmp_path / "team.toml").write_text(endpoint("acme") + endpoint("globex"))
    wait_for("the reload", dev.stderr.read_text, lambda log: "Reloaded" in log)
    assert urls(dev)["globex"] in dev.stderr.read_text()


def test_drift_shows_in_the_exit_status_and_a_rollback_undoes_an_apply(start_dev):
    dev = start_dev(ROUTES + endpoint("acme") + endpoint("globex"), ENV)
    before, shown = urls(dev), dev.run("config", "show").out
    dev.run("apply", "--dry-run", "--exit-code")
    assert "no earlier config" in dev.run("config", "rollback", "--yes", status=1).err
    (dev.directory / "bad.toml").write_text(ROUTES.replace("invoice", "plan") + endpoint("acme"))
    dev.run("apply", "--config", "bad.toml", "--yes")
    dev.run("apply", "--dry-run", "--exit-code", status=1)
    assert "endpoint.globex.stripe" in dev.run("config", "history").out

    assert "globex" in dev.run("config", "rollback", "--dry-run").out
    assert "globex" not in urls(dev)
    dev.run("config", "rollback", "--yes")

    assert urls(dev) == before
    assert dev.run("config", "show").out == shown
    dev.run("apply", "--dry-run", "--exit-code")
    # What is shown is itself a config, and the same one.
    dev.run("apply", "--config", "-", "--dry-run", "--exit-code", stdin=shown)


def test_a_start_says_what_it_changed_unless_it_is_the_first(start_dev):
    dev = start_dev(ROUTES + endpoint("acme"), ENV)
    assert "Applied" not in dev.stderr.read_text()
    (dev.directory / "other.toml").write_text(ROUTES + endpoint("acme") + endpoint("globex"))
    dev.run("apply", "--config", "other.toml", "--yes")

    dev.stop()
    dev.start()

    assert "globex" in dev.stderr.read_text()
    assert "Applied signfor.toml." in dev.stderr.read_text()


def test_one_teams_file_does_not_replace_a_config_of_several(start_dev, tmp_path):
    (tmp_path / "a.toml").write_text(ROUTES + endpoint("acme"))
    (tmp_path / "b.toml").write_text(endpoint("globex"))
    (tmp_path / "all.toml").write_text("include = ['a.toml', 'b.toml']")
    dev = start_dev(ROUTES + endpoint("acme") + endpoint("globex"), ENV, tmp_path)
    assert "Nothing to change" in dev.run("apply", "--config", "all.toml").err

    assert "--replace" in dev.run("apply", "--config", "a.toml", "--yes", status=1).err
    assert set(urls(dev)) == {"acme", "globex"}

    dev.run("apply", "--config", "a.toml", "--yes", "--replace")
    assert set(urls(dev)) == {"acme"}


def test_a_sample_can_have_the_users_own_ids(start_dev):
    dev = start_dev(ROUTES + endpoint("acme"), ENV)

    changes = ["id=evt_mine", "data.object.id=123", "data.object.metadata.seats=5"]
    dev.run("trigger", "stripe", "invoice.paid", *(f"--set={change}" for change in changes))

    sent = json.loads(dev.run("events", "body", dev.wait_for_event("evt_mine")["id"]).out)["data"]["object"]
    assert (sent["id"], sent["metadata"]["seats"]) == ("123", 5)
    assert "cannot be set" in dev.run("trigger", "stripe", "invoice.paid", "--set=id.below=1", status=2).err


def test_a_url_is_replaced_and_an_address_refused_from_the_command_line(start_dev):
    dev = start_dev(ROUTES + endpoint("acme") + endpoint("globex") + "allow_ips = '203.0.113.0/24'", ENV)
    old = urls(dev)
    which = ("--tenant", "acme", "--source", "stripe", "--yes")

    assert dev.one("endpoints", "rotate-url", *which)["former_url"] == old["acme"]
    assert dev.post(old["acme"], b"{}", {}).status_code == 401
    assert f"{old['acme']} works until" in dev.run("endpoints", "list").err
    assert f"Ended {old['acme']}" in dev.run("endpoints", "revoke-url", *which).err
    assert "former URL" not in dev.run("endpoints", "list").err

    wait_for("the old URL to end", lambda: dev.post(old["acme"], b"{}", {}).status_code == 404)
    assert dev.post(urls(dev)["acme"], b"{}", {}).status_code == 401
    assert dev.post(old["globex"], b"{}", {"X-Forwarded-For": "203.0.113.1"}).status_code == 403


def test_a_list_of_addresses_stays_until_it_is_dropped(start_dev):
    dev = start_dev(ROUTES, ENV)
    add = ("endpoints", "add", "--tenant", "acme", "--source", "stripe")
    assert "only from 203.0.113.0/24." in dev.run(*add, "--allow-ip", "203.0.113.0/24").err

    kept = dev.one(*add, "--mode", "test")
    assert dev.post(kept["url"], b"{}", {}).status_code == 403

    dropped = dev.one(*add, "--allow-any-ip")
    assert dropped["url"] == kept["url"]
    # It has no secret yet.
    wait_for("the address to be let in", lambda: dev.post(kept["url"], b"{}", {}).status_code == 503)
