"""What the template must say, where a deployment to MiniStack would not notice."""

import json
import re
from statistics import mean

import pytest

from support import sandbox
from support.paths import FUNCTIONS, RELEASED, ROOT, TEMPLATE
from support.template import (
    DOCUMENT,
    RESOURCES,
    as_list,
    broken_rules,
    evaluate,
    granting,
    may_call,
    may_use,
    of_type,
    properties,
    released,
    statements,
)

TABLES = {"inbox": "InboxTable", "control": "ControlTable", "state": "StateTable"}
ROLES = of_type("AWS::IAM::Role")
ALARMS = of_type("AWS::CloudWatch::Alarm")
CUSTOMER_KEY = {"Fn::If": ["HasKey", {"Ref": "KmsKeyArn"}, {"Ref": "AWS::NoValue"}]}
WRITES = {f"dynamodb:{verb}Item" for verb in ("Put", "Update", "Delete", "BatchWrite")}
RESTORE = {
    "AdoptInboxTable": "old-inbox",
    "AdoptControlTable": "old-control",
    "AdoptStateTable": "old-state",
    "RestoredTo": "2027-01-05T09:30:00Z",
}
ADOPTION = RESTORE | {"AdoptBucket": "old-bodies", "AdoptSecretsOf": "old"}
STARTER = {"Provider": "stripe", "ForwardUrl": "https://app.example.com/hooks"}
GAUGES = {"InboxLagSeconds", "Dead", "Quarantined", "Unknown", "OpenConflicts"}


def arn(name):
    return {"Fn::GetAtt": f"{name}.Arn"}


def variables(**parameters):
    return evaluate(DOCUMENT["Globals"]["Function"]["Environment"]["Variables"], **parameters)


def grants(role, **parameters):
    """The statements that a role has in a stack with these parameters."""
    (policy,) = evaluate(properties(role)["Policies"], **parameters)
    return policy["PolicyDocument"]["Statement"]


def only_keys(*prefixes):
    return {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": list(prefixes)}}


def grants_on(parameter):
    """Each statement that names the parameter, with the role or policy that holds it."""
    holders = [*ROLES, *of_type("AWS::IAM::ManagedPolicy")]
    return [(name, grant) for name in holders for grant in statements(name) if parameter in json.dumps(grant)]


def fires(alarm, minutes):
    """Whether an alarm on an average fires, given each of the latest minutes' values. An empty one is missing data."""
    assert (alarm["Statistic"], alarm["Period"], alarm["TreatMissingData"]) == ("Average", 60, "notBreaching")
    assert alarm["ComparisonOperator"] == "GreaterThanThreshold"
    breaching = [
        values for values in minutes[-alarm["EvaluationPeriods"] :] if values and mean(values) > alarm["Threshold"]
    ]
    return len(breaching) >= alarm["DatapointsToAlarm"]


def unordered(value):
    if isinstance(value, dict):
        return {key: unordered(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return sorted(map(unordered, value), key=json.dumps)
    return value


def test_sam_finds_the_template_from_the_root_and_its_linter_accepts_it(tmp_path):
    output = sandbox.sam("validate", "--lint", env=sandbox.environment(tmp_path, "http://127.0.0.1:0"))
    assert f"{ROOT / 'template.yaml'} is a valid SAM Template" in output
    assert (ROOT / "template.yaml").resolve() == TEMPLATE


def test_every_parameter_is_optional_grouped_and_documented():
    groups = DOCUMENT["Metadata"]["AWS::CloudFormation::Interface"]["ParameterGroups"]
    assert sorted(name for group in groups for name in group["Parameters"]) == sorted(DOCUMENT["Parameters"])
    assert [name for name, parameter in DOCUMENT["Parameters"].items() if "Default" not in parameter] == []
    page = (ROOT / "docs" / "deploying.md").read_text()
    assert [name for name in [*DOCUMENT["Parameters"], *DOCUMENT["Outputs"]] if f"`{name}`" not in page] == []


def test_no_parameter_is_hidden_because_a_guided_deployment_would_not_save_it():
    assert [name for name, parameter in DOCUMENT["Parameters"].items() if "NoEcho" in parameter] == []


def test_the_providers_on_offer_are_the_catalogue():
    catalogue = sorted(path.stem for path in (ROOT / "shared" / "providers" / "catalogue").glob("*.toml"))
    assert DOCUMENT["Parameters"]["Provider"]["AllowedValues"] == ["", *catalogue]


@pytest.mark.parametrize(
    ("partition", "console"),
    [
        ("aws", "console.aws.amazon.com"),
        ("aws-cn", "console.amazonaws.cn"),
        ("aws-us-gov", "console.amazonaws-us-gov.com"),
        ("aws-eusc", "console.amazonaws-eusc.eu"),
    ],
)
@pytest.mark.parametrize("output", ["ProviderSecretUrl", "ForwardSecretUrl", "DashboardUrl"])
def test_a_console_link_stays_in_the_stacks_partition(output, partition, console):
    link, parts = DOCUMENT["Outputs"][output]["Value"]["Fn::Sub"]
    host = parts["Console"]
    while isinstance(host, dict):
        condition, then, otherwise = host["Fn::If"]
        holds = DOCUMENT["Conditions"][condition] == {"Fn::Equals": [{"Ref": "AWS::Partition"}, partition]}
        host = then if holds else otherwise
    assert link.startswith("https://${AWS::Region}.${Console}/")
    assert host == console


class TestUpdatingTheRelease:
    @pytest.mark.parametrize("section", ["Parameters", "Resources", "Outputs"])
    def test_no_name_is_dropped(self, section):
        assert set(released()[section]) - set(DOCUMENT[section]) == set()

    def test_every_provider_is_still_on_offer(self):
        catalogue = (RELEASED / "src" / "shared" / "providers" / "catalogue").glob("*.toml")
        assert {path.stem for path in catalogue} <= set(DOCUMENT["Parameters"]["Provider"]["AllowedValues"])

    @pytest.mark.parametrize("name", ["KeyUsePolicy", "ReadOnlyPolicy", "OperatorPolicy"])
    def test_a_managed_policy_is_not_replaced(self, name):
        """A change to one of these makes a policy with another ARN, which nobody has attached."""
        old = released()["Resources"][name]["Properties"]
        for create_only in ("Description", "ManagedPolicyName", "Path"):
            assert properties(name).get(create_only) == old.get(create_only)

    @pytest.mark.parametrize("name", [*TABLES.values(), "Bucket", *ROLES, *of_type("AWS::Serverless::Function")])
    def test_nothing_gains_a_name_or_a_path_which_would_replace_it(self, name):
        assert not {"TableName", "BucketName", "RoleName", "FunctionName", "Path"} & set(properties(name))

    @pytest.mark.parametrize("name", of_type("AWS::SecretsManager::Secret"))
    def test_a_secret_is_left_alone_and_no_parameter_removes_it(self, name):
        assert properties(name) == released()["Resources"][name]["Properties"]
        assert "Condition" not in RESOURCES[name]
        assert RESOURCES[name]["UpdateReplacePolicy"] == "Retain"


class TestStorage:
    @pytest.mark.parametrize("table", TABLES)
    def test_a_table_matches_the_schema(self, table):
        declared = properties(TABLES[table])
        actual = {key: declared[key] for key in ("AttributeDefinitions", "KeySchema")}
        actual["TimeToLiveAttribute"] = declared["TimeToLiveSpecification"]["AttributeName"]
        if indexes := declared.get("GlobalSecondaryIndexes"):
            shape = ("IndexName", "KeySchema", "Projection")
            actual["GlobalSecondaryIndexes"] = [{key: index[key] for key in shape} for index in indexes]
        assert unordered(actual) == unordered(json.loads((ROOT / "infra" / "schema.json").read_text())[table])

    @pytest.mark.parametrize("table", TABLES.values())
    def test_a_table_is_on_demand_expires_rows_and_can_be_restored(self, table):
        assert properties(table)["BillingMode"] == "PAY_PER_REQUEST"
        assert properties(table)["TimeToLiveSpecification"]["Enabled"] is True
        assert properties(table)["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"] is True

    @pytest.mark.parametrize("name", [*TABLES.values(), "Bucket", "BucketPolicy"])
    def test_data_outlives_the_stack(self, name):
        assert RESOURCES[name]["DeletionPolicy"] == "RetainExceptOnCreate"
        assert RESOURCES[name]["UpdateReplacePolicy"] == "Retain"

    @pytest.mark.parametrize("table", TABLES.values())
    def test_deletion_protection_is_left_alone_until_asked_for(self, table):
        assert "DeletionProtectionEnabled" not in evaluate(properties(table))
        assert evaluate(properties(table), DeletionProtection="true")["DeletionProtectionEnabled"] is True

    def test_the_bucket_keeps_no_versions_and_expires_nothing(self):
        assert not {"VersioningConfiguration", "LifecycleConfiguration"} & set(properties("Bucket"))

    def test_the_bucket_is_private_and_needs_tls(self):
        assert list(properties("Bucket")["PublicAccessBlockConfiguration"].values()) == [True] * 4
        (statement,) = statements("BucketPolicy")
        assert (statement["Effect"], statement["Condition"]) == ("Deny", {"Bool": {"aws:SecureTransport": "false"}})

    def test_the_customer_key_covers_everything_that_holds_data(self):
        for table in of_type("AWS::DynamoDB::Table").values():
            assert table["SSESpecification"]["Fn::If"][1]["KMSMasterKeyId"] == {"Ref": "KmsKeyArn"}
        for queue in of_type("AWS::SQS::Queue").values():
            assert queue["KmsMasterKeyId"] == CUSTOMER_KEY
            assert queue["SqsManagedSseEnabled"]["Fn::If"][2] is True
        for secret in of_type("AWS::SecretsManager::Secret").values():
            assert secret["KmsKeyId"] == CUSTOMER_KEY
        (rule,) = properties("Bucket")["BucketEncryption"]["ServerSideEncryptionConfiguration"]
        assert rule["Fn::If"][1]["ServerSideEncryptionByDefault"]["KMSMasterKeyID"] == {"Ref": "KmsKeyArn"}
        for role in ROLES.values():
            assert role["ManagedPolicyArns"]["Fn::If"][:2] == ["HasKey", [{"Ref": "KeyUsePolicy"}]]


class TestAdoption:
    @pytest.mark.parametrize(
        ("parameters", "broken"),
        [
            pytest.param({}, [], id="nothing"),
            pytest.param(RESTORE | STARTER, [], id="in place"),
            pytest.param(ADOPTION, [], id="a new stack"),
            pytest.param(ADOPTION | STARTER | {"StarterToken": "t" * 20}, [], id="a new stack with the old token"),
            pytest.param(ADOPTION | STARTER, ["StarterKeepsItsToken"], id="a new stack without it"),
            pytest.param({"AdoptBucket": "old-bodies"}, ["BucketComesWithItsTables"], id="only the bucket"),
            *(pytest.param(RESTORE | {name: ""}, ["RestoreIsComplete"], id=f"no {name}") for name in RESTORE),
            *(pytest.param({name: RESTORE[name]}, ["RestoreIsComplete"], id=f"only {name}") for name in RESTORE),
        ],
    )
    def test_half_a_restore_is_refused(self, parameters, broken):
        assert broken_rules(**parameters) == broken

    @pytest.mark.parametrize(
        ("parameter", "good", "bad"),
        [
            (
                "RestoredTo",
                ["2027-01-05T09:30:00Z", "2027-01-05T09:30:00.123000+00:00", "2027-12-31T23:59:59-08:00"],
                ["2027-01-05", "2027-01-05T09:30:00", "2027-01-05T09:30Z", "2027-13-05T09:30:00Z", "1799141400"],
            ),
            *(
                (f"Adopt{table}", ["prod-Table-1A.b_c"], ["*", "prod-*", "arn:aws:dynamodb:us-east-1:1:table/prod"])
                for table in TABLES.values()
            ),
            ("AdoptBucket", ["prod-bucket-1a"], ["*", "prod/bodies", "s3://prod", "arn:aws:s3:::prod"]),
            ("AdoptSecretsOf", ["Prod-2"], ["*", "prod*", "signfor/prod/"]),
            ("IngestReservedConcurrency", ["1", "200"], ["0", "-1", "1.5"]),
        ],
    )
    def test_a_value_of_the_wrong_form_is_refused(self, parameter, good, bad):
        pattern = DOCUMENT["Parameters"][parameter]["AllowedPattern"]
        assert [value for value in ["", *good, *bad] if re.fullmatch(pattern, value)] == ["", *good]

    @pytest.mark.parametrize("name", [*TABLES.values(), "Bucket"])
    def test_the_stack_keeps_its_own_and_names_the_one_in_use(self, name):
        variable = "SIGNFOR_" + name.upper().replace("TABLE", "_TABLE")
        output = DOCUMENT["Outputs"][f"{name}Name"]["Value"]
        assert "Condition" not in RESOURCES[name]
        assert variables()[variable] == evaluate(output) == {"Ref": name}
        assert variables(**ADOPTION)[variable] == evaluate(output, **ADOPTION) == ADOPTION[f"Adopt{name}"]

    def test_restoring_in_place_changes_only_the_tables_and_the_time(self):
        before, after = variables(), variables(**RESTORE)
        changed = {name for name in after if after[name] != before[name]}
        assert changed == {"SIGNFOR_RESTORED_TO", *(f"SIGNFOR_{table.upper()}_TABLE" for table in TABLES)}
        assert (before["SIGNFOR_RESTORED_TO"], after["SIGNFOR_RESTORED_TO"]) == ("", RESTORE["RestoredTo"])

    @pytest.mark.parametrize("role", ROLES)
    def test_a_role_may_do_to_what_is_adopted_just_what_it_may_do_to_the_stacks_own(self, role):
        tables = "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/"
        adopted = {f"${{{name}.Arn}}": tables + ADOPTION[f"Adopt{name}"] for name in TABLES.values()}
        adopted["${Bucket.Arn}"] = "arn:${AWS::Partition}:s3:::old-bodies"

        def with_its_twin(resource):
            text = f"${{{resource['Fn::GetAtt']}}}" if "Fn::GetAtt" in resource else resource.get("Fn::Sub", "")
            own, slash, rest = text.partition("/")
            return [resource, {"Fn::Sub": adopted[own] + slash + rest}] if own in adopted else [resource]

        for own, adopting in zip(grants(role), grants(role, **RESTORE, AdoptBucket="old-bodies"), strict=True):
            expected = [each for resource in as_list(own["Resource"]) for each in with_its_twin(resource)]
            assert as_list(adopting["Resource"]) == expected

    @pytest.mark.parametrize(("parameters", "owner"), [({}, "${AWS::StackName}"), (ADOPTION, "old")])
    def test_functions_roles_and_links_agree_on_whose_secrets_are_used(self, parameters, owner):
        assert variables(**parameters)["SIGNFOR_SECRET_PREFIX"] == {"Fn::Sub": f"signfor/{owner}/"}
        every_grant = [grant for role in ROLES for grant in grants(role, **parameters)]
        arns = [grant["Resource"]["Fn::Sub"] for grant in every_grant if "secretsmanager:" in str(grant["Action"])]
        assert [arn.partition(":secret:")[2] for arn in arns] == [f"signfor/{owner}/*"] * 4
        for secret in ("provider", "forward"):
            link = evaluate(DOCUMENT["Outputs"][f"{secret.title()}SecretUrl"]["Value"], **parameters)
            assert link["Fn::Sub"].endswith(f"name=signfor/{owner}/starter/{secret}")


class TestFunctions:
    @pytest.mark.parametrize("function", FUNCTIONS)
    def test_a_function_has_its_own_code_role_and_log(self, function):
        name = function.title()
        declared = properties(f"{name}Function")
        assert declared["CodeUri"] == f"target/lambda/{function}/"
        assert declared["Role"] == arn(f"{name}Role")
        assert declared["LoggingConfig"]["LogGroup"] == {"Ref": f"{name}Logs"}
        assert [grant["Resource"] for grant in granting(f"{name}Role", "logs:PutLogEvents")] == [arn(f"{name}Logs")]

    @pytest.mark.parametrize(
        ("level", "lambdas", "ours"),
        [
            ("error", "WARN", "INFO"),
            ("warn", "WARN", "INFO"),
            ("info", "WARN", "INFO"),
            ("debug", "INFO", "TRACE"),
            ("trace", "INFO", "TRACE"),
        ],
    )
    def test_lambda_reports_each_event_only_when_debugging_and_never_drops_a_metric(self, level, lambdas, ours):
        quiet = {"LogFormat": "JSON", "SystemLogLevel": lambdas, "ApplicationLogLevel": ours}
        for name in map(str.title, FUNCTIONS):
            expected = quiet if name in ("Ingest", "Processor") else {"LogFormat": "Text"}
            declared = evaluate(properties(f"{name}Function")["LoggingConfig"], LogLevel=level)
            assert declared == {"LogGroup": {"Ref": f"{name}Logs"}, **expected}

    @pytest.mark.parametrize("name", [function.title() for function in FUNCTIONS])
    def test_a_function_logs_bare_values_only_once_its_filters_exist(self, name):
        def told(**parameters):
            environment = evaluate(properties(f"{name}Function").get("Environment", {}), **parameters)
            return environment.get("Variables", {}).get("SIGNFOR_METRIC_FILTERS", "")

        filters = of_type("AWS::Logs::MetricFilter")
        own = [f"${{{key}}}" for key in filters if filters[key]["LogGroupName"] == {"Ref": f"{name}Logs"}]
        assert bool(own) == (name in ("Ingest", "Processor"))
        assert told() == ({"Fn::Sub": ",".join(own)} if own else "")
        assert told(Monitoring="essential") == ""

    def test_only_the_processor_which_wakes_itself_is_let_off_loop_detection(self):
        settings = {
            name: declared.get("RecursiveLoop") for name, declared in of_type("AWS::Serverless::Function").items()
        }
        assert {name: value for name, value in settings.items() if value} == {"ProcessorFunction": "Allow"}

    @pytest.mark.parametrize(
        ("parameters", "expected"), [({}, {}), ({"IngestReservedConcurrency": "50"}, {"IngestFunction": "50"})]
    )
    def test_concurrency_which_new_accounts_lack_is_reserved_only_on_request(self, parameters, expected):
        functions = evaluate(of_type("AWS::Serverless::Function") | DOCUMENT["Globals"], **parameters)
        key = "ReservedConcurrentExecutions"
        assert {name: declared[key] for name, declared in functions.items() if key in declared} == expected

    @pytest.mark.parametrize("role", ROLES)
    def test_tracing_is_off_until_asked_for_and_then_adds_only_its_own_permissions(self, role):
        mode = DOCUMENT["Globals"]["Function"]["Tracing"]
        assert (evaluate(mode), evaluate(mode, Tracing="true")) == ("PassThrough", "Active")
        added = [grant["Action"] for grant in grants(role, Tracing="true") if grant not in grants(role)]
        assert added == [["xray:PutTraceSegments", "xray:PutTelemetryRecords"]]

    def test_background_work_leaves_three_of_a_new_accounts_ten_executions_for_requests(self):
        processors = DOCUMENT["Parameters"]["ProcessorConcurrency"]["Default"]
        replays = properties("ReplayFunction")["Events"]["Queue"]["Properties"]["ScalingConfig"]["MaximumConcurrency"]
        sweepers = len(properties("SweeperFunction")["Events"])
        assert processors + replays + sweepers <= 10 - 3

    def test_roots_are_read_from_one_file_as_in_the_benchmark(self):
        shared = DOCUMENT["Globals"]["Function"]
        # The path belongs to the runtime, and with a wrong one no function can reach AWS.
        roots = {"provided.al2023": "/etc/pki/tls/certs/ca-bundle.crt"}
        assert shared["Environment"]["Variables"]["SSL_CERT_FILE"] == roots[shared["Runtime"]]

    def test_every_log_expires(self):
        for group in of_type("AWS::Logs::LogGroup").values():
            assert group["RetentionInDays"] == {"Ref": "LogRetentionDays"}

    @pytest.mark.parametrize(
        ("function", "queue", "receives", "margin"),
        [("ProcessorFunction", "WorkQueue", 8, 6), ("ReplayFunction", "ReplayQueue", 1, 1)],
    )
    def test_a_consumer_is_capped_reports_failures_and_ends_before_redelivery(self, function, queue, receives, margin):
        mapping = properties(function)["Events"]["Queue"]["Properties"]
        assert mapping["Queue"] == arn(queue)
        assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
        assert "MaximumConcurrency" in mapping["ScalingConfig"]
        assert properties(queue)["VisibilityTimeout"] >= margin * properties(function)["Timeout"]
        redrive = properties(queue)["RedrivePolicy"]
        assert redrive == {"deadLetterTargetArn": arn("DeadLetterQueue"), "maxReceiveCount": receives}
        # A message's age carries over to the dead-letter queue.
        kept = properties("DeadLetterQueue")["MessageRetentionPeriod"]
        assert properties(queue)["MessageRetentionPeriod"] < kept == 14 * 86400

    def test_each_spelled_out_concurrency_is_the_parameters_value(self):
        cap = properties("ProcessorFunction")["Events"]["Queue"]["Properties"]["ScalingConfig"]["MaximumConcurrency"]
        spelled_out = []
        while "Fn::If" in cap:
            condition, number, cap = cap["Fn::If"]
            assert DOCUMENT["Conditions"][condition] == {"Fn::Equals": [{"Ref": "ProcessorConcurrency"}, str(number)]}
            spelled_out.append(number)
        assert cap == {"Ref": "ProcessorConcurrency"}
        assert DOCUMENT["Parameters"]["ProcessorConcurrency"]["Default"] in spelled_out

    def test_the_sweeper_runs_both_jobs_and_a_sweep_ends_before_the_next(self):
        sweeper = properties("SweeperFunction")
        events = [event["Properties"] for event in sweeper["Events"].values()]
        jobs = {json.loads(event["Input"])["job"]: event["Schedule"] for event in events}
        assert jobs == {"sweep": "rate(1 minute)", "reconcile": "rate(5 minutes)"}
        assert sweeper["Timeout"] < 60
        assert sweeper["EventInvokeConfig"]["MaximumRetryAttempts"] == 0


class TestGateways:
    @pytest.mark.parametrize(("api", "function"), [("Public", "IngestFunction"), ("Operator", "ApiFunction")])
    def test_a_gateway_may_invoke_its_function_and_outwaits_it(self, api, function):
        integration, permission = properties(f"{api}Integration"), properties(f"{api}Permission")
        assert (integration["IntegrationUri"], integration["PayloadFormatVersion"]) == (arn(function), "2.0")
        assert integration["TimeoutInMillis"] > 1000 * properties(function)["Timeout"]
        assert permission["FunctionName"] == {"Ref": function}
        assert permission["Principal"] == "apigateway.amazonaws.com"
        assert permission["SourceArn"]["Fn::Sub"].endswith(f":${{{api}Api}}/*")

    def test_only_webhooks_and_receipts_go_without_iam(self):
        routes = {
            (route["ApiId"]["Ref"], route["RouteKey"], route["AuthorizationType"], route["Target"]["Fn::Sub"])
            for route in of_type("AWS::ApiGatewayV2::Route").values()
        }
        assert routes == {
            ("PublicApi", "ANY /in/{token}", "NONE", "integrations/${PublicIntegration}"),
            ("PublicApi", "ANY /in/{token}/{rest+}", "NONE", "integrations/${PublicIntegration}"),
            ("PublicApi", "GET /webhooks/receipts", "NONE", "integrations/${PublicIntegration}"),
            ("PublicApi", "GET /webhooks/receipts/{event_id+}", "NONE", "integrations/${PublicIntegration}"),
            ("OperatorApi", "ANY /v1/{proxy+}", "AWS_IAM", "integrations/${OperatorIntegration}"),
        }

    @pytest.mark.parametrize("stage", of_type("AWS::ApiGatewayV2::Stage"))
    def test_a_stage_is_throttled_and_logs_one_line_of_json_with_no_path(self, stage):
        assert set(properties(stage)["DefaultRouteSettings"]) == {"ThrottlingRateLimit", "ThrottlingBurstLimit"}
        line = properties(stage)["AccessLogSettings"]["Format"]
        assert "$context.requestId" in json.loads(line).values()
        assert not re.search(r"path|query|header|\n", line, re.IGNORECASE)


class TestPermissions:
    @pytest.mark.parametrize("name", [*ROLES, *of_type("AWS::IAM::ManagedPolicy")])
    def test_actions_and_resources_are_named_and_nothing_scans(self, name):
        assert statements(name)
        for statement in statements(name):
            actions = as_list(statement["Action"])
            assert not [action for action in actions if "*" in action or action == "dynamodb:Scan"]
            if "*" in as_list(statement["Resource"]):
                assert all(action.startswith(("ec2:", "xray:")) for action in actions)

    @pytest.mark.parametrize("role", ROLES)
    def test_a_role_takes_the_permissions_boundary(self, role):
        boundary = "arn:aws:iam::123456789012:policy/teams/boundary"
        assert "PermissionsBoundary" not in evaluate(ROLES[role])
        assert evaluate(ROLES[role], PermissionsBoundaryArn=boundary)["PermissionsBoundary"] == boundary

    @pytest.mark.parametrize(
        ("role", "prefixes"),
        [
            ("IngestRole", [["tally#*"]]),
            (
                "ProcessorRole",
                [["breaker#*", "slot#*", "rate#*", "debounce#*", "lines"], ["calls", "doubts", "filters"], ["doubts"]],
            ),
            (
                "SweeperRole",
                [
                    ["bookmarks", "hours", "reconciliation#*", "lines", "notices", "expected", "expected#silent"],
                    ["lines", "notices", "reconciliation#*"],
                ],
            ),
            ("ReplayRole", [["audit*"]]),
        ],
    )
    def test_the_event_path_cannot_write_configuration(self, role, prefixes):
        writes = [grant for grant in statements(role) if WRITES & set(as_list(grant["Action"]))]
        conditions = [grant.get("Condition") for grant in writes if arn("ControlTable") in as_list(grant["Resource"])]
        assert conditions == [only_keys(*of_grant) for of_grant in prefixes]

    @pytest.mark.parametrize(
        ("partition", "putters", "deleters"),
        [
            ("tally#recent", ["IngestRole"], []),
            ("calls", ["ProcessorRole"], []),
            ("filters", ["ProcessorRole"], []),
            ("doubts", ["ProcessorRole"], ["ProcessorRole"]),
            ("lines", ["ProcessorRole", "SweeperRole"], ["ProcessorRole", "SweeperRole"]),
            ("notices", ["SweeperRole"], ["SweeperRole"]),
            ("expected", ["SweeperRole"], []),
            ("expected#silent", ["SweeperRole"], []),
            ("reconciliation#troubles", ["SweeperRole"], ["SweeperRole"]),
            ("indexes", [], []),
            ("config", [], []),
        ],
    )
    def test_a_control_record_is_written_only_by_its_keeper_and_the_api(self, partition, putters, deleters):
        def roles(action):
            return [role for role in ROLES if may_use(role, action, "ControlTable", partition)]

        assert roles("dynamodb:PutItem") == [*putters, "ApiRole"]
        assert roles("dynamodb:DeleteItem") == [*deleters, "ApiRole"]

    def test_only_the_sweeper_publishes_and_only_to_the_alarm_topic(self):
        topic = {"Ref": "AlarmTopic"}
        assert grants_on("sns:") == [("SweeperRole", {"Effect": "Allow", "Action": "sns:Publish", "Resource": topic})]
        assert properties("SweeperFunction")["Environment"]["Variables"] == {"SIGNFOR_ALARM_TOPIC": topic}

    @pytest.mark.parametrize("role", ["ProcessorRole", "ReplayRole", "ApiRole"])
    @pytest.mark.parametrize("action", ["dynamodb:PutItem", "dynamodb:DeleteItem"])
    def test_whoever_opens_and_closes_branches_can_make_and_remove_their_rows(self, role, action):
        assert any(arn("InboxTable") in as_list(grant["Resource"]) for grant in granting(role, action))

    def test_a_replay_reads_only_what_a_preview_needs_from_the_state_table(self):
        (grant,) = [grant for grant in statements("ReplayRole") if arn("StateTable") in as_list(grant["Resource"])]
        kinds = only_keys("once#*", "entry#*", "balance#*", "total#*", "operation#*", "resource#*")
        assert (grant["Action"], grant["Condition"]) == ("dynamodb:GetItem", kinds)

    def test_the_sweeper_reads_only_sequences_from_the_state_table(self):
        (grant,) = [grant for grant in statements("SweeperRole") if arn("StateTable") in as_list(grant["Resource"])]
        assert (grant["Action"], grant["Condition"]) == ("dynamodb:GetItem", only_keys("sequence#*"))

    def test_the_processor_can_read_the_events_that_wait_for_an_operation(self):
        (grant,) = granting("ProcessorRole", "dynamodb:BatchGetItem")
        assert evaluate(grant["Resource"]) == [arn("InboxTable")]

    def test_the_processor_can_list_the_parts_of_a_deleted_resource(self):
        assert may_use("ProcessorRole", "dynamodb:Query", "StateTable", "resource#acme")

    def test_ingest_can_look_up_a_large_batch_and_reads_nothing_else_in_bulk(self):
        (grant,) = granting("IngestRole", "dynamodb:BatchGetItem")
        assert evaluate(grant["Resource"]) == [arn("InboxTable")]
        assert granting("IngestRole", "dynamodb:Query") == []

    def test_the_processor_sends_only_to_its_own_queue_and_named_targets(self):
        queues = [grant["Resource"] for grant in granting("ProcessorRole", "sqs:SendMessage")]
        assert queues == [arn("WorkQueue"), {"Fn::Split": [",", {"Ref": "TargetQueueArns"}]}]

    def test_only_the_processor_reaches_the_users_tables_and_only_item_by_item(self):
        [(holder, grant)] = grants_on("TargetTableArns")
        verbs = ("GetItem", "UpdateItem", "DeleteItem", "ConditionCheckItem", "DescribeTable")
        assert holder == "ProcessorRole"
        assert grant == {
            "Effect": "Allow",
            "Action": [f"dynamodb:{verb}" for verb in verbs],
            "Resource": {"Fn::Split": [",", {"Ref": "TargetTableArns"}]},
        }

    def test_a_targets_key_decrypts_only_through_the_services_that_hold_targets(self):
        [(holder, grant)] = grants_on("TargetKmsKeyArns")
        services = [f"{service}.*.amazonaws.com" for service in ("sqs", "events", "dynamodb")]
        assert holder == "ProcessorRole"
        assert "kms:Decrypt" in grant["Action"]
        assert grant["Condition"] == {"StringLike": {"kms:ViaService": services}}

    @pytest.mark.parametrize(
        ("parameter", "target"),
        [
            ("TargetQueueArns", "arn:aws:sqs:us-east-1:123456789012:orders.fifo"),
            ("TargetEventBusArns", "arn:aws:events:us-east-1:123456789012:event-bus/orders"),
            ("TargetFunctionArns", "arn:aws:lambda:us-east-1:123456789012:function:orders:live"),
            ("TargetTableArns", "arn:aws:dynamodb:us-east-1:123456789012:table/shop.Orders_v2-live"),
            ("TargetKmsKeyArns", "arn:aws:kms:us-east-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab"),
        ],
    )
    def test_a_target_list_takes_whole_arns_only(self, parameter, target):
        good, bad = ["", target, f"{target},{target}"], ["*", f"{target}*", f"{target},", f"{target}, {target}"]
        pattern = DOCUMENT["Parameters"][parameter]["AllowedPattern"]
        assert [value for value in good + bad if re.fullmatch(pattern, value)] == good

    @pytest.mark.parametrize("resource", ["table/", "table/orders/index/by-customer", "table/order?", "table/${x}"])
    def test_the_list_of_tables_takes_nothing_but_a_table(self, resource):
        pattern = DOCUMENT["Parameters"]["TargetTableArns"]["AllowedPattern"]
        assert not re.fullmatch(pattern, f"arn:aws:dynamodb:us-east-1:123456789012:{resource}")

    def test_whoever_reads_bodies_can_tell_a_missing_one_from_a_refusal(self):
        readers = [role for role in ROLES if granting(role, "s3:GetObject")]
        assert readers == ["ProcessorRole", "SweeperRole", "ReplayRole", "ApiRole"]
        assert [role for role in readers if not granting(role, "s3:ListBucket")] == []

    @pytest.mark.parametrize(
        ("call", "allowed"),
        [
            ("GET/v1/status", True),
            ("GET/v1/events/sf_1", True),
            ("GET/v1/openapi.json", True),
            ("GET/v1/payloads/sf_1", False),
            ("GET/v1/payloads/GET/v1/events", False),
            ("POST/v1/events/sf_1/dismiss", False),
            ("POST/v1/endpoints/GET/v1/status", False),
        ],
    )
    def test_the_read_only_policy_matches_no_payload_and_no_change(self, call, allowed):
        method, slash, path = call.partition("/")
        assert may_call("ReadOnlyPolicy", method, slash + path) == allowed

    def test_the_support_policy_reads_all_but_endpoints_config_and_secrets_and_changes_nothing(self):
        paths = json.loads((ROOT / "docs" / "openapi.json").read_text())["paths"]
        routes = [(method.upper(), path) for path, methods in paths.items() for method in methods]
        allowed = [route for route in routes if may_call("SupportPolicy", *route)]
        assert {method for method, _ in allowed} == {"GET"}
        assert {path for method, path in routes if method == "GET" and (method, path) not in allowed} == {
            *(path for path, methods in paths.items() if path.startswith("/v1/endpoints") and "get" in methods),
            *(path for path in paths if path.startswith("/v1/payloads/config")),
            "/v1/payloads/secrets",
            "/v1/payloads/items/{table}",
        }

    @pytest.mark.parametrize("policy", ["ReadOnlyPolicy", "SupportPolicy"])
    def test_a_readers_wildcards_come_last_and_it_has_no_other_access(self, policy):
        """A * also matches /, so an earlier one could stand for a route that the policy leaves out."""
        invoke, describe = statements(policy)
        assert (invoke["Action"], describe["Action"]) == ("execute-api:Invoke", "cloudformation:DescribeStacks")
        assert [resource for resource in invoke["Resource"] if "*" in resource["Fn::Sub"][:-1]] == []


class TestAlarms:
    @pytest.mark.parametrize("name", ALARMS)
    def test_an_alarm_notifies_says_what_to_run_and_has_a_runbook_section(self, name):
        alarm = ALARMS[name]
        slug = alarm["AlarmName"]["Fn::Sub"].removeprefix("${AWS::StackName}-")
        description = alarm["AlarmDescription"]["Fn::Sub"]
        assert alarm["AlarmActions"] == [{"Ref": "AlarmTopic"}]
        assert re.search(r"Run `signfor [^`]+ --stack \$\{AWS::StackName\}`", description)
        assert description.endswith(f"docs/runbook.md#{slug}")
        assert f"\n## {slug}\n" in (ROOT / "docs" / "runbook.md").read_text()

    @pytest.mark.parametrize(
        ("minutes", "expected"),
        [
            pytest.param([[]] * 9 + [[1]], False, id="one failure on a quiet stack"),
            pytest.param([[1]] * 4, False, id="four failures"),
            pytest.param([[1]] * 5, True, id="five failures"),
            pytest.param([[1], []] * 5, True, id="five failures with gaps"),
            pytest.param([[1], [], []] * 5, False, id="a failure now and then"),
            pytest.param([[1] + [0] * 99] * 10, False, id="one in a hundred"),
            pytest.param([[1] * 2 + [0] * 98] * 5, True, id="two in a hundred"),
        ],
    )
    def test_the_failure_rate_alarm_needs_five_failures_and_over_one_in_a_hundred(self, minutes, expected):
        assert fires(ALARMS["FailureRateAlarm"], minutes) == expected

    def test_only_the_failure_rate_alarm_reads_failed_attempts(self):
        readers = [name for name, alarm in ALARMS.items() if alarm["MetricName"] in ("Failures", "Processed")]
        assert readers == ["FailureRateAlarm"]

    def test_one_silent_endpoint_is_an_alarm_and_a_stack_that_expects_nothing_is_not(self):
        alarm = ALARMS["SilentEndpointsAlarm"]
        assert (alarm["MetricName"], alarm["Statistic"]) == ("SilentEndpoints", "Maximum")
        assert (alarm["ComparisonOperator"], alarm["Threshold"]) == ("GreaterThanThreshold", 0)
        assert alarm["TreatMissingData"] == "notBreaching"

    @pytest.mark.parametrize(
        ("parameters", "expected"), [({}, {"Sweeps", *GAUGES}), ({"Monitoring": "essential"}, {"Sweeps"})]
    )
    def test_silence_alarms_only_on_what_every_sweep_publishes(self, parameters, expected):
        alarms = evaluate(ALARMS, **parameters).values()
        assert {alarm["MetricName"] for alarm in alarms if alarm["TreatMissingData"] != "notBreaching"} == expected
        assert variables(**parameters)["SIGNFOR_MONITORING"] == parameters.get("Monitoring", "full")

    def test_essential_monitoring_drops_the_dashboard_and_no_alarm(self):
        def present(**parameters):
            parts = RESOURCES | DOCUMENT["Outputs"]
            conditions = evaluate(DOCUMENT["Conditions"], **parameters)
            return {name for name, part in parts.items() if "Condition" not in part or conditions[part["Condition"]]}

        assert present() - present(Monitoring="essential") == {
            "Dashboard",
            "DashboardUrl",
            *of_type("AWS::Logs::MetricFilter"),
        }

    @pytest.mark.parametrize("name", ALARMS)
    def test_an_alarm_on_silence_waits_for_the_first_sweep(self, name):
        on_silence = evaluate(ALARMS[name]["TreatMissingData"]) == "breaching"
        warm_up = {"WarmUpPeriodDurationInMinutes": 15} if on_silence else None
        assert ALARMS[name].get("WarmUpConfiguration") == warm_up

    def test_the_dashboard_is_json_and_charts_what_is_alarmed_on(self):
        widgets = json.loads(properties("Dashboard")["DashboardBody"]["Fn::Sub"])["widgets"]
        charted = {metric[1] for widget in widgets for metric in widget["properties"]["metrics"] if len(metric) > 1}
        assert {alarm["MetricName"] for alarm in ALARMS.values()} <= charted
