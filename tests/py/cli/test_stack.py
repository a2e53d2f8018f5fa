"""The command line with `--stack`: whose credentials it uses, how it reaches AWS, and how it takes a refusal."""

import hashlib
import json
import select
import socket
import threading
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from support import loopback, sandbox
from support.json_api import HANG_UP, Reply
from support.stack_stand_in import FUNCTION_FAILED, LAMBDA_THROTTLED, RATE_LIMITED, StackStandIn
from support.wait import wait_for

PROFILES = """
[profile staging]
aws_access_key_id = STAGINGKEY
aws_secret_access_key = test

[profile signed-in]
login_session = arn:aws:iam::000000000000:user/on-call

[profile empty]
region = us-east-1
"""
LOGIN = {
    "accessToken": {
        "accessKeyId": "LOGINKEY",
        "secretAccessKey": "test",
        "sessionToken": "login-session-token",
        "accountId": "000000000000",
        "expiresAt": "2999-01-01T00:00:00Z",
    },
    "tokenType": "aws_sigv4",
    "refreshToken": "unused",
    "idToken": "unused",
    "clientId": "arn:aws:signin:::devtools/same-device",
    "dpopKey": "unused",
}
CHANGE = ("secrets", "set", "SPARE", "--yes")


@pytest.fixture
def stack(dev):
    with StackStandIn(dev) as stand_in:
        yield stand_in


@pytest.fixture
def signfor(stack, tmp_path):
    cache = tmp_path / ".aws" / "login" / "cache"
    cache.mkdir(parents=True)
    (tmp_path / ".aws" / "config").write_text(PROFILES)
    session = hashlib.sha256(b"arn:aws:iam::000000000000:user/on-call").hexdigest()
    (cache / f"{session}.json").write_text(json.dumps(LOGIN))
    return stack.cli(tmp_path)


def signed_by(key):
    return {(key, "cloudformation"), (key, "execute-api")}


def test_with_no_profile_the_keys_in_the_environment_sign(stack, signfor):
    signfor.run("endpoints", "list")

    assert stack.signers() == signed_by(sandbox.ROOT_KEYS[0])


def test_a_named_profile_wins_over_keys_in_the_environment(stack, signfor):
    signfor.run("endpoints", "list", "--profile", "staging")

    assert stack.signers() == signed_by("STAGINGKEY")


@pytest.mark.parametrize("profile", ["misspelt", "empty"])
def test_a_profile_with_no_credentials_does_not_fall_back_on_the_environment(stack, signfor, profile):
    assert "credentials" in signfor.run("endpoints", "list", "--profile", profile, status=1).err
    assert stack.calls == []


@pytest.mark.parametrize(
    ("options", "env"), [(("--profile", "signed-in"), {}), ((), {"AWS_PROFILE": "signed-in"})], ids=["option", "env"]
)
def test_a_session_from_aws_login_signs(stack, signfor, options, env):
    del signfor.env["AWS_ACCESS_KEY_ID"], signfor.env["AWS_SECRET_ACCESS_KEY"]

    signfor.run("endpoints", "list", *options, env=env)

    assert stack.signers() == signed_by("LOGINKEY")
    assert {call.headers["x-amz-security-token"] for call in stack.calls} == {"login-session-token"}


class RefusingProxy(loopback.Handler):
    def do_CONNECT(self):
        self.server.targets.append(self.path)
        self.send_error(403)


def test_calls_to_aws_go_through_https_proxy_and_never_around_it(signfor):
    with loopback.Server(RefusingProxy) as proxy, socket.create_server(("127.0.0.1", 0)) as aws:
        proxy.targets, address = [], f"127.0.0.1:{aws.getsockname()[1]}"
        env = {"HTTPS_PROXY": proxy.origin, "AWS_ENDPOINT_URL": f"https://{address}", "AWS_MAX_ATTEMPTS": "1"}

        signfor.run("status", env=env, status=1)

        assert proxy.targets == [address]
        assert select.select([aws], [], [], 0)[0] == [], "a connection was made without the proxy"


@pytest.mark.parametrize(
    "message",
    [
        "Signature expired: 20270115T080000Z is now earlier than 20270115T081000Z (20270115T081500Z - 5 min.)",
        "The security token included in the request is invalid.",
    ],
    ids=["clock", "token"],
)
def test_a_refused_signature_is_not_blamed_on_policy(stack, signfor, message):
    stack.intercept = lambda call: Reply(403, {"message": message})

    said = signfor.run("endpoints", "list", status=1).err

    assert message in said
    assert "policy" not in said


@pytest.mark.parametrize("message", ["Forbidden", "User: on-call is not authorized to perform: execute-api:Invoke"])
def test_a_call_that_is_not_allowed_names_the_policy(stack, signfor, message):
    stack.intercept = lambda call: Reply(403, {"message": message})

    assert "operator policy" in signfor.run("endpoints", "list", status=1).err


def script(stack, method, *replies):
    """Answers the first calls that have this method, and returns a function that lists every such call."""
    left = iter(replies)
    stack.intercept = lambda call: next(left, None) if call.method == method else None
    return lambda: [call for call in stack.calls_to("/v1/") if call.method == method]


@pytest.mark.parametrize("throttle", [RATE_LIMITED, LAMBDA_THROTTLED], ids=["gateway", "lambda"])
def test_a_throttled_change_is_sent_again(stack, signfor, throttle):
    posts = script(stack, "POST", throttle, throttle)

    signfor.run(*CHANGE, stdin="whsec_spare")

    assert [call.json["value"] for call in posts()] == ["whsec_spare"] * 3


@pytest.mark.parametrize(
    "failure",
    [FUNCTION_FAILED, Reply(503, {"error": "the table did not answer"}), HANG_UP],
    ids=["crash", "our-own-503", "hang-up"],
)
def test_a_change_that_may_have_run_is_not_sent_again(stack, signfor, failure):
    posts = script(stack, "POST", failure)

    signfor.run(*CHANGE, stdin="whsec_spare", status=1)

    assert len(posts()) == 1


def test_a_read_that_failed_is_sent_again(stack, signfor):
    gets = script(stack, "GET", FUNCTION_FAILED)

    assert signfor.json("endpoints", "list")

    assert len(gets()) == 2


def test_the_console_makes_two_calls_to_a_stack_at_once_and_no_more(stack, signfor, tmp_path):
    asked, answers, released, under_way = 8, threading.Semaphore(0), 0, []

    def hold(_):
        under_way.append(len(stack.calls_to("/v1/")) - released)
        answers.acquire()

    stack.intercept = hold
    out = tmp_path / "console.out"
    with ExitStack() as running:
        console = signfor.spawn("console", stdout=out, stderr=tmp_path / "console.err")
        running.callback(console.wait)
        running.callback(console.kill)
        running.callback(answers.release, asked)
        address = urlsplit(wait_for("the console's address", out.read_text, lambda text: "\n" in text).strip())
        tabs = [running.enter_context(closing(HTTPConnection(address.netloc, timeout=60))) for _ in range(asked)]

        for tab in tabs:
            tab.request("GET", "/v1/status", headers={"Authorization": f"Bearer {address.fragment.partition('=')[2]}"})
        while released < asked:
            wait_for("both turns to be taken", lambda due=released + 2: len(under_way) >= min(due, asked))
            released += 1
            answers.release()

        assert [tab.getresponse().status for tab in tabs] == [200] * asked
    assert max(under_way) == 2


@pytest.mark.parametrize(("status", "said"), [(500, "the table is away"), (400, "no earlier config")])
def test_a_rollback_goes_past_the_last_config_only_if_that_one_is_refused(stack, signfor, status, said):
    stack.intercept = lambda call: Reply(status, {"error": "the table is away"}) if call.method == "POST" else None

    assert said in signfor.run("config", "rollback", "--yes", status=1).err
