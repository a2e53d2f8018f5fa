AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: signfor, a durable webhook receiver. A 2xx means that the event is verified and stored.

Metadata:
  cfn-lint:
    config:
      # Both check the empty defaults of optional parameters, which the Rules and Conditions keep from being used.
      ignore_checks: [W1030, W1033]
  AWS::CloudFormation::Interface:
    ParameterGroups:
      - Label: {default: First endpoint (optional)}
        Parameters: [Provider, ForwardUrl, ForwardUrlIsPrivate, StarterToken]
      - Label: {default: Alarms and logs}
        Parameters: [AlarmEmail, Monitoring, LagAlarmSeconds, LogLevel, LogRetentionDays, Tracing]
      - Label: {default: Capacity}
        Parameters: [
          RateLimit, BurstLimit, IngestMemory, IngestReservedConcurrency, ProcessorConcurrency, BatchSeconds,
          WarmWriteUnits, Architecture]
      - Label: {default: Custom domain (optional)}
        Parameters: [DomainName, CertificateArn, HostedZoneId]
      - Label: {default: Security and network (optional)}
        Parameters: [DeletionProtection, PermissionsBoundaryArn, KmsKeyArn, SubnetIds, SecurityGroupIds]
      - Label: {default: Targets that effects may use (optional)}
        Parameters: [TargetQueueArns, TargetEventBusArns, TargetFunctionArns, TargetTableArns, TargetKmsKeyArns]
      - Label: {default: Restoring (optional; read docs/restoring.md first)}
        Parameters: [AdoptInboxTable, AdoptControlTable, AdoptStateTable, RestoredTo, AdoptBucket, AdoptSecretsOf]

Parameters:
  Provider:
    Type: String
    Default: ""
    Description: Who sends to the first endpoint, such as stripe or github. Leave empty to use signfor.toml alone.
    AllowedValues: [
      "", adyen, adyen-header, airwallex, anthropic, apple-app-store, auth0, bigcommerce, bitbucket, braintree,
      calendly, chargebee, checkout-com, clerk, discord, docusign, easypost, gemini, github, gitlab, gocardless,
      hubspot, hubspot-v1, hubspot-v2, intercom, jira, lemon-squeezy, line, linear, mailgun, mercado-pago, meta,
      microsoft-graph, mollie, mollie-classic, mux, okta, openai, paddle, pagerduty, paypal, paystack, plaid,
      postmark, pubsub, quickbooks, razorpay, recurly, replicate, resend, revenuecat, sendgrid, sentry, shopify,
      slack, sns, square, standard-webhooks, stripe, supabase, svix, twilio, twitch, typeform, vercel, wise,
      woocommerce, workos, xero, zendesk, zoom]
    ConstraintDescription: must be empty, or a name that `signfor providers` lists, such as stripe
  ForwardUrl:
    Type: String
    Default: ""
    Description: Where every event from the first endpoint is posted.
    MaxLength: 1024
    AllowedPattern: '^(https?://\S+)?$'
    ConstraintDescription: must be an https:// or http:// URL
  ForwardUrlIsPrivate:
    Type: String
    Default: "false"
    Description: Lets ForwardUrl use plain HTTP or a private address.
    AllowedValues: ["false", "true"]
  StarterToken:
    Type: String
    Default: ""
    Description: The last part of WebhookUrl. Give random text. If empty it is the stack's id, which is not random.
    AllowedPattern: '^([A-Za-z0-9_-]{20,64})?$'
    ConstraintDescription: must be 20 to 64 letters, digits, hyphens or underscores

  AlarmEmail:
    Type: String
    Default: ""
    Description: Who is told about alarms. AWS first sends this address a link to confirm.
    AllowedPattern: '^([^@\s]+@[^@\s]+)?$'
    ConstraintDescription: must be one email address
  Monitoring:
    Type: String
    Default: full
    Description: essential keeps every alarm, and saves money by dropping the dashboard and the metrics that only it shows.
    AllowedValues: [full, essential]
  LagAlarmSeconds:
    Type: Number
    Default: 300
    Description: The inbox lag, in seconds, above which an alarm fires.
    MinValue: 60
  LogLevel:
    Type: String
    Default: info
    Description: How much the functions log. debug adds Lambda's report of each invocation. No level logs payloads or secrets.
    AllowedValues: [error, warn, info, debug, trace]
  LogRetentionDays:
    Type: Number
    Default: 30
    Description: How long logs are kept.
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2557, 3653]
  Tracing:
    Type: String
    Default: "false"
    Description: Has Lambda send a sample of each function's invocations to X-Ray.
    AllowedValues: ["false", "true"]

  RateLimit:
    Type: Number
    Default: 500
    Description: Requests a second that the public API accepts. Beyond it, senders get 429.
    MinValue: 1
  BurstLimit:
    Type: Number
    Default: 1000
    Description: Requests that the public API accepts in a burst.
    MinValue: 1
  IngestMemory:
    Type: Number
    Default: 128
    Description: Ingest's memory in MB, which also sets its share of a CPU. Raise it for senders of large batches.
    MinValue: 128
    MaxValue: 3008
  IngestReservedConcurrency:
    Type: String
    Default: ""
    Description: Executions set aside for ingest, and the most that it may use. The account must have 100 more to spare.
    AllowedPattern: '^([1-9]\d*)?$'
    ConstraintDescription: must be empty, or a whole number of at least 1
  ProcessorConcurrency:
    Type: Number
    Default: 3
    Description: The most processors that run at once. Raise it only if the account's Lambda concurrency is above 10.
    MinValue: 2
    MaxValue: 1000
  BatchSeconds:
    Type: Number
    Default: 0
    Description: How long to gather events for one processor. Above 0 is cheaper, and on a quiet queue may add 20 s.
    MinValue: 0
    MaxValue: 20
  WarmWriteUnits:
    Type: String
    Default: ""
    Description: Write units a second that the inbox and its indexes are ready for. Raising it is billed and permanent.
    AllowedPattern: '^([4-9]\d{3}|[1-9]\d{4,})?$'
    ConstraintDescription: must be empty, or a whole number of at least 4000
  Architecture:
    Type: String
    Default: x86_64
    Description: What the functions were built for. arm64 is untested.
    AllowedValues: [x86_64, arm64]

  DomainName:
    Type: String
    Default: ""
    Description: A host name for webhook URLs, such as hooks.example.com, so that they can outlive this stack.
    AllowedPattern: '^([a-z0-9-]+(\.[a-z0-9-]+)+)?$'
    ConstraintDescription: must be a host name in lower case, with no scheme or path
  CertificateArn:
    Type: String
    Default: ""
    Description: An ACM certificate for DomainName, in this Region.
    AllowedPattern: '^(arn:[a-z-]+:acm:[a-z0-9-]+:\d{12}:certificate/[\w-]+)?$'
    ConstraintDescription: must be the ARN of an ACM certificate
  HostedZoneId:
    Type: String
    Default: ""
    Description: The Route 53 zone in which to create the record for DomainName. Leave empty to manage DNS yourself.
    AllowedPattern: '^[A-Z0-9]*$'
    ConstraintDescription: must be the id of a hosted zone

  DeletionProtection:
    Type: String
    Default: "false"
    Description: Makes DynamoDB refuse to delete the stack's own three tables.
    AllowedValues: ["false", "true"]
  PermissionsBoundaryArn:
    Type: String
    Default: ""
    Description: A managed policy to set as the permissions boundary of every role.
    AllowedPattern: '^(arn:[a-z-]+:iam::(\d{12}|aws):policy/[\w+=,.@/-]+)?$'
    ConstraintDescription: must be the ARN of a managed policy
  KmsKeyArn:
    Type: String
    Default: ""
    Description: Your own key for the tables, bucket, queues and secrets. Leave empty for keys that AWS manages.
    AllowedPattern: '^(arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/[\w-]+)?$'
    ConstraintDescription: must be the ARN of a key, not of an alias
  SubnetIds:
    Type: String
    Default: ""
    Description: Private subnets for the processor, separated by commas. They need a route to AWS's APIs.
    AllowedPattern: '^(subnet-[0-9a-f]+(,subnet-[0-9a-f]+)*)?$'
    ConstraintDescription: must be subnet ids separated by commas, with no spaces
  SecurityGroupIds:
    Type: String
    Default: ""
    Description: Security groups for the processor, separated by commas.
    AllowedPattern: '^(sg-[0-9a-f]+(,sg-[0-9a-f]+)*)?$'
    ConstraintDescription: must be security group ids separated by commas, with no spaces

  TargetQueueArns:
    Type: String
    Default: ""
    Description: Queues that sqs effects may send to, separated by commas.
    AllowedPattern: '^(arn:[a-z-]+:sqs:[a-z0-9-]+:\d{12}:[\w.-]+(,|$))*(?<!,)$'
    ConstraintDescription: must be whole ARNs separated by commas, with no spaces or wildcards
  TargetEventBusArns:
    Type: String
    Default: ""
    Description: Event buses that eventbridge effects may put events on, separated by commas.
    AllowedPattern: '^(arn:[a-z-]+:events:[a-z0-9-]+:\d{12}:event-bus/[\w./-]+(,|$))*(?<!,)$'
    ConstraintDescription: must be whole ARNs separated by commas, with no spaces or wildcards
  TargetFunctionArns:
    Type: String
    Default: ""
    Description: Functions that lambda effects may invoke, separated by commas.
    AllowedPattern: '^(arn:[a-z-]+:lambda:[a-z0-9-]+:\d{12}:function:[\w:$-]+(,|$))*(?<!,)$'
    ConstraintDescription: must be whole ARNs separated by commas, with no spaces or wildcards
  TargetTableArns:
    Type: String
    Default: ""
    Description: Tables whose items dynamodb and custom effects may read, update and delete, separated by commas.
    AllowedPattern: '^(arn:[a-z-]+:dynamodb:[a-z0-9-]+:\d{12}:table/[\w.-]+(,|$))*(?<!,)$'
    ConstraintDescription: must be whole ARNs of tables separated by commas, with no spaces or wildcards
  TargetKmsKeyArns:
    Type: String
    Default: ""
    Description: Customer keys that encrypt those queues, event buses and tables, separated by commas.
    AllowedPattern: '^(arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/[\w-]+(,|$))*(?<!,)$'
    ConstraintDescription: must be whole ARNs separated by commas, with no spaces or wildcards

  AdoptInboxTable:
    Type: String
    Default: ""
    Description: An existing inbox table to use in place of the stack's own. Set all three tables, and RestoredTo.
    AllowedPattern: '^([A-Za-z0-9_.-]{3,255})?$'
    ConstraintDescription: must be the name of a table, not its ARN
  AdoptControlTable:
    Type: String
    Default: ""
    Description: An existing control table to use in place of the stack's own. Set all three tables, and RestoredTo.
    AllowedPattern: '^([A-Za-z0-9_.-]{3,255})?$'
    ConstraintDescription: must be the name of a table, not its ARN
  AdoptStateTable:
    Type: String
    Default: ""
    Description: An existing state table to use in place of the stack's own. Set all three tables, and RestoredTo.
    AllowedPattern: '^([A-Za-z0-9_.-]{3,255})?$'
    ConstraintDescription: must be the name of a table, not its ARN
  RestoredTo:
    Type: String
    Default: ""
    Description: The time that the adopted tables were restored to, or at which their stack was deleted.
    AllowedPattern: '^(2\d{3}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])T([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))?$'
    ConstraintDescription: must be an RFC 3339 time with its zone, such as 2027-01-05T09:30:00Z
  AdoptBucket:
    Type: String
    Default: ""
    Description: The bucket that holds the adopted tables' large bodies, if it is not this stack's own.
    AllowedPattern: '^([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])?$'
    ConstraintDescription: must be the name of a bucket, not its ARN or URL
  AdoptSecretsOf:
    Type: String
    Default: ""
    Description: The name of the stack whose secrets to use, if it is not this one. That stack may have been deleted.
    AllowedPattern: '^([A-Za-z][A-Za-z0-9-]{0,127})?$'
    ConstraintDescription: must be the name of a stack, not its ARN

Rules:
  StarterIsComplete:
    RuleCondition: !Or [!Not [!Equals [!Ref Provider, ""]], !Not [!Equals [!Ref ForwardUrl, ""]]]
    Assertions:
      - Assert: !And [!Not [!Equals [!Ref Provider, ""]], !Not [!Equals [!Ref ForwardUrl, ""]]]
        AssertDescription: Set both Provider and ForwardUrl, or neither.
  DomainIsComplete:
    RuleCondition: !Or [!Not [!Equals [!Ref DomainName, ""]], !Not [!Equals [!Ref CertificateArn, ""]]]
    Assertions:
      - Assert: !And [!Not [!Equals [!Ref DomainName, ""]], !Not [!Equals [!Ref CertificateArn, ""]]]
        AssertDescription: Set both DomainName and CertificateArn, or neither.
  VpcIsComplete:
    RuleCondition: !Or [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
    Assertions:
      - Assert: !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
        AssertDescription: Set both SubnetIds and SecurityGroupIds, or neither.
  RestoreIsComplete:
    RuleCondition: !Or
      - !Not [!Equals [!Ref AdoptInboxTable, ""]]
      - !Not [!Equals [!Ref AdoptControlTable, ""]]
      - !Not [!Equals [!Ref AdoptStateTable, ""]]
      - !Not [!Equals [!Ref RestoredTo, ""]]
    Assertions:
      - Assert: !And
          - !Not [!Equals [!Ref AdoptInboxTable, ""]]
          - !Not [!Equals [!Ref AdoptControlTable, ""]]
          - !Not [!Equals [!Ref AdoptStateTable, ""]]
          - !Not [!Equals [!Ref RestoredTo, ""]]
        AssertDescription: Set AdoptInboxTable, AdoptControlTable, AdoptStateTable and RestoredTo, or none of them.
  BucketComesWithItsTables:
    RuleCondition: !Not [!Equals [!Ref AdoptBucket, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref AdoptInboxTable, ""]]
        AssertDescription: AdoptBucket needs the adopted tables, because the sweeper deletes bodies that have no row.
  StarterKeepsItsToken:
    RuleCondition: !And [!Not [!Equals [!Ref AdoptSecretsOf, ""]], !Not [!Equals [!Ref Provider, ""]]]
    Assertions:
      - Assert: !Not [!Equals [!Ref StarterToken, ""]]
        AssertDescription: With AdoptSecretsOf and Provider, set StarterToken to the last part of the old WebhookUrl.

Conditions:
  HasStarter: !Not [!Equals [!Ref Provider, ""]]
  HasStarterToken: !Not [!Equals [!Ref StarterToken, ""]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  IsWarm: !Not [!Equals [!Ref WarmWriteUnits, ""]]
  HasThreeProcessors: !Equals [!Ref ProcessorConcurrency, "3"]
  HasFiveProcessors: !Equals [!Ref ProcessorConcurrency, "5"]
  HasBatchWindow: !Not [!Equals [!Ref BatchSeconds, "0"]]
  HasDomain: !Not [!Equals [!Ref DomainName, ""]]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasVpc: !Not [!Equals [!Ref SubnetIds, ""]]
  HasTargetQueues: !Not [!Equals [!Ref TargetQueueArns, ""]]
  HasTargetEventBuses: !Not [!Equals [!Ref TargetEventBusArns, ""]]
  HasTargetFunctions: !Not [!Equals [!Ref TargetFunctionArns, ""]]
  HasTargetTables: !Not [!Equals [!Ref TargetTableArns, ""]]
  HasTargetKeys: !Not [!Equals [!Ref TargetKmsKeyArns, ""]]
  HasDnsRecord: !And [!Condition HasDomain, !Not [!Equals [!Ref HostedZoneId, ""]]]
  IsMonitoredInFull: !Equals [!Ref Monitoring, full]
  IsDebugging: !Or [!Equals [!Ref LogLevel, debug], !Equals [!Ref LogLevel, trace]]
  IsTraced: !Equals [!Ref Tracing, "true"]
  IsProtected: !Equals [!Ref DeletionProtection, "true"]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  HasIngestReservation: !Not [!Equals [!Ref IngestReservedConcurrency, ""]]
  AdoptsTables: !Not [!Equals [!Ref AdoptInboxTable, ""]]
  AdoptsBucket: !Not [!Equals [!Ref AdoptBucket, ""]]
  AdoptsSecrets: !Not [!Equals [!Ref AdoptSecretsOf, ""]]
  InChina: !Equals [!Ref AWS::Partition, aws-cn]
  InGovCloud: !Equals [!Ref AWS::Partition, aws-us-gov]
  InEuropeanSovereignCloud: !Equals [!Ref AWS::Partition, aws-eusc]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    Tracing: !If [IsTraced, Active, PassThrough]
    Environment:
      Variables:
        SIGNFOR_STACK: !Ref AWS::StackName
        SIGNFOR_INBOX_TABLE: !If [AdoptsTables, !Ref AdoptInboxTable, !Ref InboxTable]
        SIGNFOR_CONTROL_TABLE: !If [AdoptsTables, !Ref AdoptControlTable, !Ref ControlTable]
        SIGNFOR_STATE_TABLE: !If [AdoptsTables, !Ref AdoptStateTable, !Ref StateTable]
        SIGNFOR_BUCKET: !If [AdoptsBucket, !Ref AdoptBucket, !Ref Bucket]
        SIGNFOR_RESTORED_TO: !If [AdoptsTables, !Ref RestoredTo, ""]
        SIGNFOR_WORK_QUEUE: !Ref WorkQueue
        SIGNFOR_REPLAY_QUEUE: !Ref ReplayQueue
        SIGNFOR_DEAD_LETTER_QUEUE: !Ref DeadLetterQueue
        SIGNFOR_SECRET_PREFIX: !If [AdoptsSecrets, !Sub "signfor/${AdoptSecretsOf}/", !Sub "signfor/${AWS::StackName}/"]
        SIGNFOR_KMS_KEY: !Ref KmsKeyArn
        SIGNFOR_LOG: !Ref LogLevel
        SIGNFOR_MONITORING: !Ref Monitoring
        SIGNFOR_PUBLIC_URL: !If [HasDomain, !Sub "https://${DomainName}", !GetAtt PublicApi.ApiEndpoint]
        SIGNFOR_STARTER_PROVIDER: !Ref Provider
        SIGNFOR_STARTER_FORWARD_URL: !Ref ForwardUrl
        SIGNFOR_STARTER_TOKEN: !If [HasStarterToken, !Ref StarterToken, !Select [2, !Split [/, !Ref AWS::StackId]]]
        SIGNFOR_STARTER_ALLOW_PRIVATE: !Ref ForwardUrlIsPrivate
        # The runtime's bundle of roots. Without this, a cold start also reads each root from a file of its own.
        SSL_CERT_FILE: /etc/pki/tls/certs/ca-bundle.crt

Resources:
  # ---- Storage ----
  # A stack that adopts others still has these, so that adopting, or ceasing to, removes nothing from the stack.

  InboxTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: ln, AttributeType: S}
        - {AttributeName: sw, AttributeType: S}
        - {AttributeName: tl, AttributeType: S}
        - {AttributeName: i, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      # CloudFormation can create or delete only one index per update.
      GlobalSecondaryIndexes:
        - IndexName: lanes
          KeySchema:
            - {AttributeName: ln, KeyType: HASH}
            - {AttributeName: sw, KeyType: RANGE}
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [i, rs, pa, ty, ac]}
          WarmThroughput: !If [IsWarm, {WriteUnitsPerSecond: !Ref WarmWriteUnits}, !Ref AWS::NoValue]
        - IndexName: timeline
          KeySchema:
            - {AttributeName: tl, KeyType: HASH}
            - {AttributeName: i, KeyType: RANGE}
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [ty, ac]}
          WarmThroughput: !If [IsWarm, {WriteUnitsPerSecond: !Ref WarmWriteUnits}, !Ref AWS::NoValue]
      WarmThroughput: !If [IsWarm, {WriteUnitsPerSecond: !Ref WarmWriteUnits}, !Ref AWS::NoValue]
      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      DeletionProtectionEnabled: !If [IsProtected, true, !Ref AWS::NoValue]
      SSESpecification: !If [HasKey, {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}, !Ref AWS::NoValue]

  ControlTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      DeletionProtectionEnabled: !If [IsProtected, true, !Ref AWS::NoValue]
      SSESpecification: !If [HasKey, {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}, !Ref AWS::NoValue]

  StateTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      DeletionProtectionEnabled: !If [IsProtected, true, !Ref AWS::NoValue]
      SSESpecification: !If [HasKey, {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}, !Ref AWS::NoValue]

  # No expiry rule, because an unfinished event keeps its body. No versions, because a purge must leave nothing.
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - !If
            - HasKey
            - ServerSideEncryptionByDefault: {SSEAlgorithm: aws:kms, KMSMasterKeyID: !Ref KmsKeyArn}
              BucketKeyEnabled: true
            - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  # The customer key is not used for logs or the alarm topic. Neither holds event data, and a key policy that
  # left out CloudWatch would silence every alarm.
  KeyUsePolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasKey
    Properties:
      # Never reword this: CloudFormation would replace the policy, under another ARN.
      Description: Lets the signfor functions use the customer key, through the services that hold their data.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [kms:Decrypt, kms:GenerateDataKey]
            Resource: !Ref KmsKeyArn
            Condition:
              StringEquals:
                kms:ViaService:
                  - !Sub dynamodb.${AWS::Region}.amazonaws.com
                  - !Sub s3.${AWS::Region}.amazonaws.com
                  - !Sub secretsmanager.${AWS::Region}.amazonaws.com
                  - !Sub sqs.${AWS::Region}.amazonaws.com

  # ---- Queues ----

  WorkQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 360
      MessageRetentionPeriod: 345600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 8}
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # The replay function fails a new ticket on purpose. It then reaches the dead-letter queue by redrive policy,
  # which is what lets the SQS console's "redrive to source" bring it back here.
  ReplayQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 60
      MessageRetentionPeriod: 345600
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 1}
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # ---- Secrets of the first endpoint ----

  # Changing a property of either secret can replace the value that users have stored in it.
  # They exist with no Provider too, because CloudFormation deletes a secret with no recovery window, and clearing a
  # parameter must not do that. Retaining them instead would make their names clash when Provider was set again.
  # With AdoptSecretsOf they are unused: the functions read that stack's two.
  StarterProviderSecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      Name: !Sub signfor/${AWS::StackName}/starter/provider
      Description: Replace this value, as plain text, with the provider's webhook signing secret.
      SecretString: paste-the-signing-secret-here
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  StarterForwardSecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      Name: !Sub signfor/${AWS::StackName}/starter/forward
      Description: Signs what signfor posts to ForwardUrl, in the Standard Webhooks scheme.
      GenerateSecretString: {PasswordLength: 32, ExcludePunctuation: true}
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # ---- Functions ----
  # SAM reads this file from infra/ or through the link in the root. With the link infra/target, CodeUri suits both.
  # AWS authorises an SQS batch call under the plain action's name. MiniStack wants the batch name, so roles have both.
  # Ingest and the processor run for every event, so Lambda's own lines about an invocation are kept only if it fails.
  # That takes the JSON format. Lambda counts all our lines as INFO, so a higher ApplicationLogLevel would drop them all.
  # The two ask only whether SIGNFOR_METRIC_FILTERS is empty. It names the filters so that those are created first.

  IngestFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Verifies a webhook and stores it before answering.
      CodeUri: target/lambda/ingest/
      MemorySize: !Ref IngestMemory
      ReservedConcurrentExecutions: !If [HasIngestReservation, !Ref IngestReservedConcurrency, !Ref AWS::NoValue]
      Timeout: 29
      Role: !GetAtt IngestRole.Arn
      LoggingConfig:
        LogGroup: !Ref IngestLogs
        LogFormat: JSON
        SystemLogLevel: !If [IsDebugging, INFO, WARN]
        ApplicationLogLevel: !If [IsDebugging, TRACE, INFO]
      Environment:
        Variables:
          SIGNFOR_METRIC_FILTERS: !If
            - IsMonitoredInFull
            - !Sub ${ReceivedFilter},${ReceivedBySourceFilter},${HandlerLatencyFilter},${InsertLatencyFilter}
            - ""

  IngestLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /signfor/${AWS::StackName}/ingest
      RetentionInDays: !Ref LogRetentionDays

  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: !If [HasKey, [!Ref KeyUsePolicy], !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt IngestLogs.Arn
              - !If
                - IsTraced
                - {Effect: Allow, Action: [xray:PutTraceSegments, xray:PutTelemetryRecords], Resource: "*"}
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:PutItem, dynamodb:UpdateItem]
                Resource:
                  - !GetAtt InboxTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptInboxTable}", !Ref AWS::NoValue]
              - Effect: Allow
                Action: dynamodb:GetItem
                Resource:
                  - !GetAtt ControlTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptControlTable}", !Ref AWS::NoValue]
              - Effect: Allow
                Action: dynamodb:PutItem
                Resource:
                  - !GetAtt ControlTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptControlTable}", !Ref AWS::NoValue]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["tally#*"]
              - Effect: Allow
                Action: [s3:PutObject, s3:DeleteObject]
                Resource:
                  - !Sub ${Bucket.Arn}/bodies/*
                  - !If [AdoptsBucket, !Sub "arn:${AWS::Partition}:s3:::${AdoptBucket}/bodies/*", !Ref AWS::NoValue]
              - Effect: Allow
                Action: [sqs:SendMessage, sqs:SendMessageBatch]
                Resource: !GetAtt WorkQueue.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub
                  - arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:signfor/${Owner}/*
                  - Owner: !If [AdoptsSecrets, !Ref AdoptSecretsOf, !Ref AWS::StackName]

  ProcessorFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Claims stored events and runs their steps.
      CodeUri: target/lambda/processor/
      MemorySize: 256
      Timeout: 60
      Role: !GetAtt ProcessorRole.Arn
      # It sends its own queue a pointer to wake a waiting event. Lambda would end a long backlog's chain of those after
      # 16, taking it for a loop. Each pointer needs a row that is waiting, so the chain ends with the backlog.
      RecursiveLoop: Allow
      LoggingConfig:
        LogGroup: !Ref ProcessorLogs
        LogFormat: JSON
        SystemLogLevel: !If [IsDebugging, INFO, WARN]
        ApplicationLogLevel: !If [IsDebugging, TRACE, INFO]
      Environment:
        Variables:
          SIGNFOR_METRIC_FILTERS: !If
            - IsMonitoredInFull
            - !Sub ${ProcessedFilter},${ProcessedByStatusFilter},${ProcessingSecondsFilter},${FailuresFilter}
            - ""
      VpcConfig: !If
        - HasVpc
        - SubnetIds: !Split [",", !Ref SubnetIds]
          SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]
        - !Ref AWS::NoValue
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt WorkQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            # The usual values are spelled out for MiniStack, whose poller fails on a number from a parameter.
            MaximumBatchingWindowInSeconds: !If [HasBatchWindow, !Ref BatchSeconds, 0]
            ScalingConfig:
              MaximumConcurrency: !If [HasThreeProcessors, 3, !If [HasFiveProcessors, 5, !Ref ProcessorConcurrency]]

  ProcessorLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /signfor/${AWS::StackName}/processor
      RetentionInDays: !Ref LogRetentionDays

  ProcessorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: !If [HasKey, [!Ref KeyUsePolicy], !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      Policies:
        - PolicyName: processor
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ProcessorLogs.Arn
              - !If
                - IsTraced
                - {Effect: Allow, Action: [xray:PutTraceSegments, xray:PutTelemetryRecords], Resource: "*"}
                - !Ref AWS::NoValue
              # A transaction is authorised action by action.
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:ConditionCheckItem
                Resource:
                  - !GetAtt InboxTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptInboxTable}", !Ref AWS::NoValue]
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource:
                  - !GetAtt ControlTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptControlTable}", !Ref AWS::NoValue]
              - Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
                Resource:
                  - !GetAtt ControlTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptControlTable}", !Ref AWS::NoValue]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["breaker#*", "slot#*", "rate#*", "debounce#*", lines]
              - Effect: Allow
                Action: dynamodb:PutItem
                Resource:
                  - !GetAtt ControlTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptControlTable}", !Ref AWS::NoValue]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [calls, doubts, filters]
              - Effect: Allow
                Action: dynamodb:DeleteItem
                Resource:
                  - !GetAtt ControlTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptControlTable}", !Ref AWS::NoValue]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [doubts]
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:ConditionCheckItem
                  - dynamodb:Query
                Resource:
                  - !GetAtt StateTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptStateTable}", !Ref AWS::NoValue]
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${Bucket.Arn}/bodies/*
                  - !If [AdoptsBucket, !Sub "arn:${AWS::Partition}:s3:::${AdoptBucket}/bodies/*", !Ref AWS::NoValue]
              # Without this, S3 reports a missing object as 403 instead of 404.
              - Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - !GetAtt Bucket.Arn
                  - !If [AdoptsBucket, !Sub "arn:${AWS::Partition}:s3:::${AdoptBucket}", !Ref AWS::NoValue]
              - Effect: Allow
                Action:
                  - sqs:SendMessage
                  - sqs:SendMessageBatch
                  - sqs:ReceiveMessage
                  - sqs:DeleteMessage
                  - sqs:DeleteMessageBatch
                  - sqs:ChangeMessageVisibility
                  - sqs:ChangeMessageVisibilityBatch
                  - sqs:GetQueueAttributes
                Resource: !GetAtt WorkQueue.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub
                  - arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:signfor/${Owner}/*
                  - Owner: !If [AdoptsSecrets, !Ref AdoptSecretsOf, !Ref AWS::StackName]
              - !If
                - HasTargetQueues
                - Effect: Allow
                  Action: sqs:SendMessage
                  Resource: !Split [",", !Ref TargetQueueArns]
                - !Ref AWS::NoValue
              - !If
                - HasTargetEventBuses
                - Effect: Allow
                  Action: [events:PutEvents, events:DescribeEventBus]
                  Resource: !Split [",", !Ref TargetEventBusArns]
                - !Ref AWS::NoValue
              - !If
                - HasTargetFunctions
                - Effect: Allow
                  Action: lambda:InvokeFunction
                  Resource: !Split [",", !Ref TargetFunctionArns]
                - !Ref AWS::NoValue
              - !If
                - HasTargetTables
                - Effect: Allow
                  Action:
                    - dynamodb:GetItem
                    - dynamodb:UpdateItem
                    - dynamodb:DeleteItem
                    - dynamodb:ConditionCheckItem
                    - dynamodb:DescribeTable
                  Resource: !Split [",", !Ref TargetTableArns]
                - !Ref AWS::NoValue
              # DynamoDB decrypts a table's key as the caller, for a write as for a read.
              - !If
                - HasTargetKeys
                - Effect: Allow
                  Action: [kms:Decrypt, kms:GenerateDataKey]
                  Resource: !Split [",", !Ref TargetKmsKeyArns]
                  Condition:
                    StringLike:
                      kms:ViaService: [sqs.*.amazonaws.com, events.*.amazonaws.com, dynamodb.*.amazonaws.com]
                - !Ref AWS::NoValue
              # Lambda manages the VPC interfaces with this role, and requires these on every resource.
              - !If
                - HasVpc
                - Effect: Allow
                  Action:
                    - ec2:CreateNetworkInterface
                    - ec2:DeleteNetworkInterface
                    - ec2:DescribeNetworkInterfaces
                    - ec2:DescribeSubnets
                    - ec2:AssignPrivateIpAddresses
                    - ec2:UnassignPrivateIpAddresses
                  Resource: "*"
                - !Ref AWS::NoValue

  SweeperFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Enqueues due events, reports gauges, sends notices, purges, and reconciles with providers.
      CodeUri: target/lambda/sweeper/
      MemorySize: 256
      Timeout: 55
      Role: !GetAtt SweeperRole.Arn
      LoggingConfig: {LogFormat: Text, LogGroup: !Ref SweeperLogs}
      Environment:
        Variables:
          SIGNFOR_ALARM_TOPIC: !Ref AlarmTopic
      # The next run does whatever a failed or late one would have done.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            Input: '{"job":"sweep"}'
        Reconcile:
          Type: Schedule
          Properties:
            Schedule: rate(5 minutes)
            Input: '{"job":"reconcile"}'

  SweeperLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /signfor/${AWS::StackName}/sweeper
      RetentionInDays: !Ref LogRetentionDays

  SweeperRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: !If [HasKey, [!Ref KeyUsePolicy], !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      Policies:
        - PolicyName: sweeper
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SweeperLogs.Arn
              - !If
                - IsTraced
                - {Effect: Allow, Action: [xray:PutTraceSegments, xray:PutTelemetryRecords], Resource: "*"}
                - !Ref AWS::NoValue
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:Query
                Resource:
                  - !GetAtt InboxTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptInboxTable}", !Ref AWS::NoValue]
                  - !Sub ${InboxTable.Arn}/index/*
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptInboxTable}/index/*", !Ref AWS::NoValue]
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource:
                  - !GetAtt ControlTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptControlTable}", !Ref AWS::NoValue]
              - Effect: Allow
                Action: dynamodb:PutItem
                Resource:
                  - !GetAtt ControlTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptControlTable}", !Ref AWS::NoValue]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [bookmarks, hours, "reconciliation#*", lines, notices, expected, "expected#silent"]
              - Effect: Allow
                Action: dynamodb:DeleteItem
                Resource:
                  - !GetAtt ControlTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptControlTable}", !Ref AWS::NoValue]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: [lines, notices, "reconciliation#*"]
              # Whose turn it is in a sequence's line.
              - Effect: Allow
                Action: dynamodb:GetItem
                Resource:
                  - !GetAtt StateTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptStateTable}", !Ref AWS::NoValue]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["sequence#*"]
              # Reconciliation reads a few delivered bodies before it believes an empty list.
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource:
                  - !Sub ${Bucket.Arn}/bodies/*
                  - !If [AdoptsBucket, !Sub "arn:${AWS::Partition}:s3:::${AdoptBucket}/bodies/*", !Ref AWS::NoValue]
              - Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - !GetAtt Bucket.Arn
                  - !If [AdoptsBucket, !Sub "arn:${AWS::Partition}:s3:::${AdoptBucket}", !Ref AWS::NoValue]
              - Effect: Allow
                Action: [sqs:SendMessage, sqs:SendMessageBatch]
                Resource: [!GetAtt WorkQueue.Arn, !GetAtt ReplayQueue.Arn]
              - Effect: Allow
                Action: sqs:GetQueueAttributes
                Resource: [!GetAtt WorkQueue.Arn, !GetAtt DeadLetterQueue.Arn]
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:DeleteMessageBatch]
                Resource: !GetAtt DeadLetterQueue.Arn
              - Effect: Allow
                Action: sns:Publish
                Resource: !Ref AlarmTopic
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub
                  - arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:signfor/${Owner}/*
                  - Owner: !If [AdoptsSecrets, !Ref AdoptSecretsOf, !Ref AWS::StackName]

  ReplayFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Revives dead events, on a redrive from the dead-letter queue or when invoked with a filter.
      CodeUri: target/lambda/replay/
      MemorySize: 256
      Timeout: 60
      Role: !GetAtt ReplayRole.Arn
      LoggingConfig: {LogFormat: Text, LogGroup: !Ref ReplayLogs}
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt ReplayQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 2}

  ReplayLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /signfor/${AWS::StackName}/replay
      RetentionInDays: !Ref LogRetentionDays

  ReplayRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: !If [HasKey, [!Ref KeyUsePolicy], !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      Policies:
        - PolicyName: replay
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ReplayLogs.Arn
              - !If
                - IsTraced
                - {Effect: Allow, Action: [xray:PutTraceSegments, xray:PutTelemetryRecords], Resource: "*"}
                - !Ref AWS::NoValue
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:Query
                Resource:
                  - !GetAtt InboxTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptInboxTable}", !Ref AWS::NoValue]
                  - !Sub ${InboxTable.Arn}/index/*
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptInboxTable}/index/*", !Ref AWS::NoValue]
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource:
                  - !GetAtt ControlTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptControlTable}", !Ref AWS::NoValue]
              - Effect: Allow
                Action: dynamodb:PutItem
                Resource:
                  - !GetAtt ControlTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptControlTable}", !Ref AWS::NoValue]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["audit*"]
              # To foresee which steps would do nothing, or would park their event again.
              - Effect: Allow
                Action: dynamodb:GetItem
                Resource:
                  - !GetAtt StateTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptStateTable}", !Ref AWS::NoValue]
                Condition:
                  ForAllValues:StringLike:
                    dynamodb:LeadingKeys: ["once#*", "entry#*", "balance#*", "total#*", "operation#*", "resource#*"]
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${Bucket.Arn}/bodies/*
                  - !If [AdoptsBucket, !Sub "arn:${AWS::Partition}:s3:::${AdoptBucket}/bodies/*", !Ref AWS::NoValue]
              - Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - !GetAtt Bucket.Arn
                  - !If [AdoptsBucket, !Sub "arn:${AWS::Partition}:s3:::${AdoptBucket}", !Ref AWS::NoValue]
              - Effect: Allow
                Action: [sqs:SendMessage, sqs:SendMessageBatch]
                Resource: !GetAtt WorkQueue.Arn
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt ReplayQueue.Arn

  ApiFunction:
    Type: AWS::Serverless::Function
    Properties:
      Description: Serves the operator API.
      CodeUri: target/lambda/api/
      MemorySize: 256
      Timeout: 29
      Role: !GetAtt ApiRole.Arn
      LoggingConfig: {LogFormat: Text, LogGroup: !Ref ApiLogs}

  ApiLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /signfor/${AWS::StackName}/api
      RetentionInDays: !Ref LogRetentionDays

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: !If [HasKey, [!Ref KeyUsePolicy], !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ApiLogs.Arn
              - !If
                - IsTraced
                - {Effect: Allow, Action: [xray:PutTraceSegments, xray:PutTelemetryRecords], Resource: "*"}
                - !Ref AWS::NoValue
              - Effect: Allow
                Action:
                  - dynamodb:GetItem
                  - dynamodb:BatchGetItem
                  - dynamodb:PutItem
                  - dynamodb:UpdateItem
                  - dynamodb:DeleteItem
                  - dynamodb:Query
                  - dynamodb:ConditionCheckItem
                  - dynamodb:DescribeTable
                  - dynamodb:DescribeTimeToLive
                  - dynamodb:DescribeContinuousBackups
                Resource:
                  - !GetAtt InboxTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptInboxTable}", !Ref AWS::NoValue]
                  - !Sub ${InboxTable.Arn}/index/*
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptInboxTable}/index/*", !Ref AWS::NoValue]
                  - !GetAtt ControlTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptControlTable}", !Ref AWS::NoValue]
                  - !GetAtt StateTable.Arn
                  - !If [AdoptsTables, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${AdoptStateTable}", !Ref AWS::NoValue]
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource:
                  - !Sub ${Bucket.Arn}/bodies/*
                  - !If [AdoptsBucket, !Sub "arn:${AWS::Partition}:s3:::${AdoptBucket}/bodies/*", !Ref AWS::NoValue]
              - Effect: Allow
                Action: [s3:ListBucket, s3:GetEncryptionConfiguration]
                Resource:
                  - !GetAtt Bucket.Arn
                  - !If [AdoptsBucket, !Sub "arn:${AWS::Partition}:s3:::${AdoptBucket}", !Ref AWS::NoValue]
              - Effect: Allow
                Action: [sqs:SendMessage, sqs:SendMessageBatch]
                Resource: !GetAtt WorkQueue.Arn
              - Effect: Allow
                Action: sqs:GetQueueAttributes
                Resource: [!GetAtt WorkQueue.Arn, !GetAtt ReplayQueue.Arn, !GetAtt DeadLetterQueue.Arn]
              - Effect: Allow
                Action:
                  - secretsmanager:GetSecretValue
                  - secretsmanager:CreateSecret
                  - secretsmanager:PutSecretValue
                  - secretsmanager:DeleteSecret
                Resource: !Sub
                  - arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:signfor/${Owner}/*
                  - Owner: !If [AdoptsSecrets, !Ref AdoptSecretsOf, !Ref AWS::StackName]

  # ---- Public API ----

  PublicApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Sub ${AWS::StackName}-public
      Description: Where providers send webhooks.
      ProtocolType: HTTP

  PublicStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref PublicApi
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings: {ThrottlingRateLimit: !Ref RateLimit, ThrottlingBurstLimit: !Ref BurstLimit}
      AccessLogSettings:
        DestinationArn: !GetAtt PublicAccessLogs.Arn
        # Never the path, which holds the endpoint's token.
        Format: >-
          {"time":"$context.requestTime","request":"$context.requestId","route":"$context.routeKey",
          "method":"$context.httpMethod","status":"$context.status","ms":"$context.responseLatency",
          "ip":"$context.identity.sourceIp","error":"$context.error.responseType",
          "integration":"$context.integrationErrorMessage"}

  PublicAccessLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/vendedlogs/signfor/${AWS::StackName}/public
      RetentionInDays: !Ref LogRetentionDays

  PublicIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref PublicApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt IngestFunction.Arn
      PayloadFormatVersion: "2.0"
      TimeoutInMillis: 30000

  PublicPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref IngestFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${PublicApi}/*

  WebhookRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref PublicApi
      RouteKey: ANY /in/{token}
      AuthorizationType: NONE
      Target: !Sub integrations/${PublicIntegration}

  WebhookSubpathRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref PublicApi
      RouteKey: ANY /in/{token}/{rest+}
      AuthorizationType: NONE
      Target: !Sub integrations/${PublicIntegration}

  # The gateway decodes a path and cuts it at a "?", so an id with one can only come in the query.
  ReceiptQueryRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref PublicApi
      RouteKey: GET /webhooks/receipts
      AuthorizationType: NONE
      Target: !Sub integrations/${PublicIntegration}

  ReceiptRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref PublicApi
      RouteKey: GET /webhooks/receipts/{event_id+}
      AuthorizationType: NONE
      Target: !Sub integrations/${PublicIntegration}

  Domain:
    Type: AWS::ApiGatewayV2::DomainName
    Condition: HasDomain
    Properties:
      DomainName: !Ref DomainName
      DomainNameConfigurations:
        - {CertificateArn: !Ref CertificateArn, EndpointType: REGIONAL, SecurityPolicy: TLS_1_2}

  DomainMapping:
    Type: AWS::ApiGatewayV2::ApiMapping
    Condition: HasDomain
    Properties:
      DomainName: !Ref Domain
      ApiId: !Ref PublicApi
      Stage: !Ref PublicStage

  DomainRecord:
    Type: AWS::Route53::RecordSet
    Condition: HasDnsRecord
    Properties:
      HostedZoneId: !Ref HostedZoneId
      Name: !Ref DomainName
      Type: A
      AliasTarget: {DNSName: !GetAtt Domain.RegionalDomainName, HostedZoneId: !GetAtt Domain.RegionalHostedZoneId}

  # ---- Operator API ----

  OperatorApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Sub ${AWS::StackName}-operator
      Description: What the signfor command line and console call, with IAM credentials.
      ProtocolType: HTTP

  OperatorStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref OperatorApi
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings: {ThrottlingRateLimit: 100, ThrottlingBurstLimit: 200}
      AccessLogSettings:
        DestinationArn: !GetAtt OperatorAccessLogs.Arn
        # Never the path, which can name a tenant or a provider's id.
        Format: >-
          {"time":"$context.requestTime","request":"$context.requestId","route":"$context.routeKey",
          "method":"$context.httpMethod","status":"$context.status","ms":"$context.responseLatency",
          "caller":"$context.identity.userArn","error":"$context.error.responseType",
          "integration":"$context.integrationErrorMessage"}

  OperatorAccessLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/vendedlogs/signfor/${AWS::StackName}/operator
      RetentionInDays: !Ref LogRetentionDays

  OperatorIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref OperatorApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt ApiFunction.Arn
      PayloadFormatVersion: "2.0"
      TimeoutInMillis: 30000

  OperatorPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref ApiFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/*

  OperatorRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref OperatorApi
      RouteKey: ANY /v1/{proxy+}
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${OperatorIntegration}

  ReadOnlyPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      # Never reword this: CloudFormation would replace the policy, under another ARN.
      Description: Reads signfor's status and events, but no payload or secret.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # A * also matches /, so a * anywhere before the last segment could match /v1/payloads/.
          - Effect: Allow
            Action: execute-api:Invoke
            Resource:
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/status*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/events*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/endpoints*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/conflicts*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/audit*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/pauses*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/reconciliation*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/openapi.json
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*

  SupportPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      # Never reword this: CloudFormation would replace the policy, under another ARN.
      Description: Reads signfor's events and their payloads, but no secret, and changes nothing.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Not endpoints, whose URLs hold tokens, and not all of /v1/payloads/, which has the config and the secrets.
          - Effect: Allow
            Action: execute-api:Invoke
            Resource:
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/status*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/events*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/conflicts*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/audit*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/pauses*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/reconciliation*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/openapi.json
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/payloads/events/*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/payloads/conflicts/*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/payloads/lookup*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/payloads/resources/*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/payloads/balances/*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/payloads/entries/*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/GET/v1/payloads/operations*
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*

  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      # Never reword this: CloudFormation would replace the policy, under another ARN.
      Description: Uses the whole signfor operator API, payloads and secrets included.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${OperatorApi}/$default/*
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*

  # ---- Metric filters ----
  # An ordinary event's metrics are logged as bare values, and these say what the values mean. All other metrics are
  # logged with their definitions, in the embedded metric format. See shared/aws/src/emf.rs.

  ReceivedFilter:
    Type: AWS::Logs::MetricFilter
    Condition: IsMonitoredInFull
    Properties:
      LogGroupName: !Ref IngestLogs
      FilterPattern: '{ $.insert_ms = * && $.Stack = "*" }'
      MetricTransformations:
        - MetricNamespace: signfor
          MetricName: Received
          MetricValue: "1"
          Dimensions: [{Key: Stack, Value: $.Stack}]

  ReceivedBySourceFilter:
    Type: AWS::Logs::MetricFilter
    Condition: IsMonitoredInFull
    Properties:
      LogGroupName: !Ref IngestLogs
      FilterPattern: '{ $.insert_ms = * && $.Stack = "*" && $.Source = "*" }'
      MetricTransformations:
        - MetricNamespace: signfor
          MetricName: Received
          MetricValue: "1"
          Dimensions: [{Key: Stack, Value: $.Stack}, {Key: Source, Value: $.Source}]

  HandlerLatencyFilter:
    Type: AWS::Logs::MetricFilter
    Condition: IsMonitoredInFull
    Properties:
      LogGroupName: !Ref IngestLogs
      FilterPattern: '{ $.ms = * && $.Stack = "*" }'
      MetricTransformations:
        - MetricNamespace: signfor
          MetricName: HandlerLatency
          MetricValue: $.ms
          Unit: Milliseconds
          Dimensions: [{Key: Stack, Value: $.Stack}]

  InsertLatencyFilter:
    Type: AWS::Logs::MetricFilter
    Condition: IsMonitoredInFull
    Properties:
      LogGroupName: !Ref IngestLogs
      FilterPattern: '{ $.insert_ms = * && $.Stack = "*" }'
      MetricTransformations:
        - MetricNamespace: signfor
          MetricName: InsertLatency
          MetricValue: $.insert_ms
          Unit: Milliseconds
          Dimensions: [{Key: Stack, Value: $.Stack}]

  ProcessedFilter:
    Type: AWS::Logs::MetricFilter
    Condition: IsMonitoredInFull
    Properties:
      LogGroupName: !Ref ProcessorLogs
      FilterPattern: '{ $.seconds = * && $.Stack = "*" }'
      MetricTransformations:
        - MetricNamespace: signfor
          MetricName: Processed
          MetricValue: "1"
          Dimensions: [{Key: Stack, Value: $.Stack}]

  ProcessedByStatusFilter:
    Type: AWS::Logs::MetricFilter
    Condition: IsMonitoredInFull
    Properties:
      LogGroupName: !Ref ProcessorLogs
      FilterPattern: '{ $.seconds = * && $.Stack = "*" && $.Source = "*" && $.Status = "*" }'
      MetricTransformations:
        - MetricNamespace: signfor
          MetricName: Processed
          MetricValue: "1"
          Dimensions: [{Key: Stack, Value: $.Stack}, {Key: Source, Value: $.Source}, {Key: Status, Value: $.Status}]

  ProcessingSecondsFilter:
    Type: AWS::Logs::MetricFilter
    Condition: IsMonitoredInFull
    Properties:
      LogGroupName: !Ref ProcessorLogs
      FilterPattern: '{ $.seconds = * && $.Stack = "*" }'
      MetricTransformations:
        - MetricNamespace: signfor
          MetricName: ProcessingSeconds
          MetricValue: $.seconds
          Unit: Seconds
          Dimensions: [{Key: Stack, Value: $.Stack}]

  FailuresFilter:
    Type: AWS::Logs::MetricFilter
    Condition: IsMonitoredInFull
    Properties:
      LogGroupName: !Ref ProcessorLogs
      FilterPattern: '{ $.seconds = * && $.Stack = "*" }'
      MetricTransformations:
        - MetricNamespace: signfor
          MetricName: Failures
          MetricValue: "0"
          Dimensions: [{Key: Stack, Value: $.Stack}]

  # ---- Alarms ----
  # Those that fire on silence warm up, which keeps them quiet on a new stack until the sweeper has reported.
  # Under essential monitoring a gauge at zero is not published, so only sweeper-silent fires on silence.

  AlarmTopic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: signfor

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties:
      TopicArn: !Ref AlarmTopic
      Protocol: email
      Endpoint: !Ref AlarmEmail

  SweeperSilentAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-sweeper-silent
      AlarmDescription: !Sub >-
        The sweeper has not reported for 5 minutes, so long retries wait and the alarms on its gauges are blind. Run
        `signfor status --stack ${AWS::StackName}` and read the sweeper's log. See docs/runbook.md#sweeper-silent
      Namespace: signfor
      MetricName: Sweeps
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 15}
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  SweepErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-sweep-errors
      AlarmDescription: !Sub >-
        Part of the sweeper's work keeps failing. Run `signfor status --stack ${AWS::StackName}` and read the sweeper's
        log. See docs/runbook.md#sweep-errors
      Namespace: signfor
      MetricName: SweepErrors
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  DeadEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dead-events
      AlarmDescription: !Sub >-
        Events are dead and will not be tried again until replayed. Run `signfor events list --state dead
        --stack ${AWS::StackName}`. See docs/runbook.md#dead-events
      Namespace: signfor
      MetricName: Dead
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: !If [IsMonitoredInFull, breaching, notBreaching]
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 15}
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  QuarantinedEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-quarantined-events
      AlarmDescription: !Sub >-
        Signed events cannot be parsed or match no route. Run `signfor events list --state quarantined
        --stack ${AWS::StackName}`. See docs/runbook.md#quarantined-events
      Namespace: signfor
      MetricName: Quarantined
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: !If [IsMonitoredInFull, breaching, notBreaching]
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 15}
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  UnknownOutcomesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-unknown-outcomes
      AlarmDescription: !Sub >-
        A consequential call may or may not have happened. Run `signfor operations list --stack ${AWS::StackName}`. See
        docs/runbook.md#unknown-outcomes
      Namespace: signfor
      MetricName: Unknown
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: !If [IsMonitoredInFull, breaching, notBreaching]
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 15}
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  OpenConflictsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-open-conflicts
      AlarmDescription: !Sub >-
        A known event id arrived with a different payload. Run `signfor conflicts list --stack ${AWS::StackName}`. See
        docs/runbook.md#open-conflicts
      Namespace: signfor
      MetricName: OpenConflicts
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: !If [IsMonitoredInFull, breaching, notBreaching]
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 15}
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  InboxLagAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-inbox-lag
      AlarmDescription: !Sub >-
        Stored events are waiting too long to be processed. Run `signfor status --stack ${AWS::StackName}`. See
        docs/runbook.md#inbox-lag
      Namespace: signfor
      MetricName: InboxLagSeconds
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref LagAlarmSeconds
      TreatMissingData: !If [IsMonitoredInFull, breaching, notBreaching]
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 15}
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  ForgottenPauseAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-forgotten-pause
      AlarmDescription: !Sub >-
        A pause has held events for a whole day. Run `signfor status --stack ${AWS::StackName}`. See
        docs/runbook.md#forgotten-pause
      Namespace: signfor
      MetricName: Held
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Minimum
      Period: 3600
      EvaluationPeriods: 24
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  FailureRateAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-failure-rate
      AlarmDescription: !Sub >-
        More than 1% of attempts failed in 5 of the last 10 minutes. Those events are being retried, or are parked. Run
        `signfor status --stack ${AWS::StackName}`. See docs/runbook.md#failure-rate
      Namespace: signfor
      MetricName: Failures
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Average # Every attempt records 0 or 1, so the average is the share that failed.
      # On a quiet stack one failure is a large share, but five bad minutes take five failures. Metric math could count
      # them directly, but MiniStack deploys neither that nor a composite alarm.
      Period: 60
      EvaluationPeriods: 10
      DatapointsToAlarm: 5
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0.01
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  SilentEndpointsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-silent-endpoints
      AlarmDescription: !Sub >-
        An endpoint has had no event for longer than its expect_every, so its provider may have stopped sending. Run
        `signfor status --stack ${AWS::StackName}`. See docs/runbook.md#silent-endpoints
      Namespace: signfor
      MetricName: SilentEndpoints
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching # It is published only while some endpoint has expect_every.
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  IngestErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-ingest-errors
      AlarmDescription: !Sub >-
        Webhooks were answered 503 and not stored, and some providers never retry. Run `signfor endpoints refusals
        --stack ${AWS::StackName}`. See docs/runbook.md#ingest-errors
      Namespace: signfor
      MetricName: IngestErrors
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  SignatureFailuresAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-signature-failures
      AlarmDescription: !Sub >-
        Many requests were refused for a bad signature, often because a secret has changed. Run `signfor endpoints
        refusals --stack ${AWS::StackName}`. See docs/runbook.md#signature-failures
      Namespace: signfor
      MetricName: SignatureFailures
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 10
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  Gateway4xxAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-gateway-4xx
      AlarmDescription: !Sub >-
        The public API refused many requests as unknown, unsigned, too large or over the throttle. Run `signfor
        endpoints refusals --stack ${AWS::StackName}` and read the public access log. See docs/runbook.md#gateway-4xx
      Namespace: AWS/ApiGateway
      MetricName: 4xx
      Dimensions: [{Name: ApiId, Value: !Ref PublicApi}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 25
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  Gateway5xxAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-gateway-5xx
      AlarmDescription: !Sub >-
        The public API answered 5xx, so webhooks may not have been stored. Run `signfor status
        --stack ${AWS::StackName}` and read the public access log. See docs/runbook.md#gateway-5xx
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{Name: ApiId, Value: !Ref PublicApi}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  DeadLetterQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dead-letter-queue
      AlarmDescription: !Sub >-
        The dead-letter queue holds messages. Run `signfor replay --state dead --dry-run --stack ${AWS::StackName}`. See
        docs/runbook.md#dead-letter-queue
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  ReconcileMissingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-reconcile-missing
      AlarmDescription: !Sub >-
        A provider lists events that the inbox does not hold. Run `signfor reconcile --report
        --stack ${AWS::StackName}`. See docs/runbook.md#reconcile-missing
      Namespace: signfor
      MetricName: ReconcileMissing
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  ReconcileErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-reconcile-errors
      AlarmDescription: !Sub >-
        Reconciliation is failing, so missed webhooks may go unnoticed. Run `signfor reconcile --report
        --stack ${AWS::StackName}`. See docs/runbook.md#reconcile-errors
      Namespace: signfor
      MetricName: ReconcileErrors
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: IsMonitoredInFull
    Properties:
      # Dashboard names are shared by all Regions.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Received, by source", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              [{"expression": "SEARCH('{signfor,Source,Stack} Stack=\"${AWS::StackName}\" MetricName=\"Received\"', 'Sum', 60)", "id": "received"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Processed, by source and status", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              [{"expression": "SEARCH('{signfor,Source,Stack,Status} Stack=\"${AWS::StackName}\" MetricName=\"Processed\"', 'Sum', 60)", "id": "processed"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Waiting for a person", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["signfor", "Dead", "Stack", "${AWS::StackName}"],
              ["signfor", "Quarantined", "Stack", "${AWS::StackName}"],
              ["signfor", "Unknown", "Stack", "${AWS::StackName}"],
              ["signfor", "OpenConflicts", "Stack", "${AWS::StackName}"],
              ["signfor", "SilentEndpoints", "Stack", "${AWS::StackName}"],
              ["signfor", "Held", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Inbox lag (s)", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["signfor", "InboxLagSeconds", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Oldest parked event (s)", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["signfor", "DeadAgeSeconds", "Stack", "${AWS::StackName}"],
              ["signfor", "QuarantinedAgeSeconds", "Stack", "${AWS::StackName}"],
              ["signfor", "UnknownAgeSeconds", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Failures", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["signfor", "Failures", "Stack", "${AWS::StackName}"],
              ["signfor", "IngestErrors", "Stack", "${AWS::StackName}"],
              ["signfor", "EnqueueFailures", "Stack", "${AWS::StackName}"],
              ["signfor", "SignatureFailures", "Stack", "${AWS::StackName}"],
              ["signfor", "SweepErrors", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Ingest latency (ms)", "region": "${AWS::Region}", "stat": "p95", "period": 60, "metrics": [
              ["signfor", "HandlerLatency", "Stack", "${AWS::StackName}", {"stat": "p95", "label": "HandlerLatency p95"}],
              ["signfor", "HandlerLatency", "Stack", "${AWS::StackName}", {"stat": "p99", "label": "HandlerLatency p99"}],
              ["signfor", "InsertLatency", "Stack", "${AWS::StackName}", {"stat": "p95", "label": "InsertLatency p95"}],
              ["signfor", "InsertLatency", "Stack", "${AWS::StackName}", {"stat": "p99", "label": "InsertLatency p99"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Processing time (s)", "region": "${AWS::Region}", "stat": "p95", "period": 60, "metrics": [
              ["signfor", "ProcessingSeconds", "Stack", "${AWS::StackName}", {"stat": "p95", "label": "p95"}],
              ["signfor", "ProcessingSeconds", "Stack", "${AWS::StackName}", {"stat": "p99", "label": "p99"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Repeated and late events", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["signfor", "Duplicates", "Stack", "${AWS::StackName}"],
              ["signfor", "Conflicts", "Stack", "${AWS::StackName}"],
              ["signfor", "StaleSkips", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Gateway", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
              ["AWS/ApiGateway", "Count", "ApiId", "${PublicApi}"],
              ["AWS/ApiGateway", "4xx", "ApiId", "${PublicApi}"],
              ["AWS/ApiGateway", "5xx", "ApiId", "${PublicApi}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Queue depth", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${WorkQueue.QueueName}", {"label": "work"}],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetterQueue.QueueName}", {"label": "dead letters"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Sweeps and reconciliation", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["signfor", "Sweeps", "Stack", "${AWS::StackName}"],
              ["signfor", "ReconcileRecovered", "Stack", "${AWS::StackName}"],
              ["signfor", "ReconcileMissing", "Stack", "${AWS::StackName}"],
              ["signfor", "ReconcileErrors", "Stack", "${AWS::StackName}"]]}}
        ]}

Outputs:
  WebhookUrl:
    Condition: HasStarter
    Description: The URL to give the provider.
    Value: !Sub
      - ${Base}/in/${Token}
      - Base: !If [HasDomain, !Sub "https://${DomainName}", !GetAtt PublicApi.ApiEndpoint]
        Token: !If [HasStarterToken, !Ref StarterToken, !Select [2, !Split [/, !Ref AWS::StackId]]]
  ProviderSecretUrl:
    Condition: HasStarter
    Description: Paste the provider's signing secret here. Until then, webhooks are answered 503.
    Value: !Sub
      - https://${AWS::Region}.${Console}/secretsmanager/secret?region=${AWS::Region}&name=signfor/${Owner}/starter/provider
      - Owner: !If [AdoptsSecrets, !Ref AdoptSecretsOf, !Ref AWS::StackName]
        Console: !If [InChina, console.amazonaws.cn, !If [InGovCloud, console.amazonaws-us-gov.com,
          !If [InEuropeanSovereignCloud, console.amazonaws-eusc.eu, console.aws.amazon.com]]]
  ForwardSecretUrl:
    Condition: HasStarter
    Description: The secret with which ForwardUrl can verify what it receives.
    Value: !Sub
      - https://${AWS::Region}.${Console}/secretsmanager/secret?region=${AWS::Region}&name=signfor/${Owner}/starter/forward
      - Owner: !If [AdoptsSecrets, !Ref AdoptSecretsOf, !Ref AWS::StackName]
        Console: !If [InChina, console.amazonaws.cn, !If [InGovCloud, console.amazonaws-us-gov.com,
          !If [InEuropeanSovereignCloud, console.amazonaws-eusc.eu, console.aws.amazon.com]]]
  PublicUrl:
    Description: The base of every webhook URL.
    Value: !If [HasDomain, !Sub "https://${DomainName}", !GetAtt PublicApi.ApiEndpoint]
  DomainTarget:
    Condition: HasDomain
    Description: Where the DNS record for DomainName must point.
    Value: !GetAtt Domain.RegionalDomainName
  OperatorUrl:
    Description: The operator API. `signfor --stack NAME` reads this output.
    Value: !GetAtt OperatorApi.ApiEndpoint
  ReadOnlyPolicyArn:
    Description: For people who may see status and events, but no payload or secret.
    Value: !Ref ReadOnlyPolicy
  SupportPolicyArn:
    Description: For people who may find events and read their payloads, but change nothing and see no secret.
    Value: !Ref SupportPolicy
  OperatorPolicyArn:
    Description: For people and programs that may use the whole operator API.
    Value: !Ref OperatorPolicy
  DashboardUrl:
    Condition: IsMonitoredInFull
    Description: The CloudWatch dashboard.
    Value: !Sub
      - https://${AWS::Region}.${Console}/cloudwatch/home?region=${AWS::Region}#dashboards:name=${Dashboard}
      - Console: !If [InChina, console.amazonaws.cn, !If [InGovCloud, console.amazonaws-us-gov.com,
          !If [InEuropeanSovereignCloud, console.amazonaws-eusc.eu, console.aws.amazon.com]]]
  AlarmTopicArn:
    Description: The topic that gets every alarm and notice.
    Value: !Ref AlarmTopic
  ReplayFunctionName:
    Description: The function to invoke to replay dead events without the command line.
    Value: !Ref ReplayFunction
  ProcessorRoleArn:
    Description: The role to name in the policy of a target in another account.
    Value: !GetAtt ProcessorRole.Arn
  InboxTableName:
    Description: The table of events, which a restore needs.
    Value: !If [AdoptsTables, !Ref AdoptInboxTable, !Ref InboxTable]
  ControlTableName:
    Description: The table of config and endpoints, which a restore needs.
    Value: !If [AdoptsTables, !Ref AdoptControlTable, !Ref ControlTable]
  StateTableName:
    Description: The table of projected resources and ledgers, which your own code may read.
    Value: !If [AdoptsTables, !Ref AdoptStateTable, !Ref StateTable]
  BucketName:
    Description: The bucket of bodies that are too large for the inbox table.
    Value: !If [AdoptsBucket, !Ref AdoptBucket, !Ref Bucket]
  WorkQueueUrl:
    Description: The URL of the work queue.
    Value: !Ref WorkQueue
  WorkQueueArn:
    Description: The ARN of the work queue.
    Value: !GetAtt WorkQueue.Arn
  ReplayQueueUrl:
    Description: The URL of the replay queue.
    Value: !Ref ReplayQueue
  ReplayQueueArn:
    Description: The ARN of the replay queue.
    Value: !GetAtt ReplayQueue.Arn
  DeadLetterQueueUrl:
    Description: The URL of the dead-letter queue.
    Value: !Ref DeadLetterQueue
  DeadLetterQueueArn:
    Description: The ARN of the dead-letter queue.
    Value: !GetAtt DeadLetterQueue.Arn
