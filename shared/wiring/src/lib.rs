//! Builds the context of a deployed function from its environment. `signfor dev` builds its own, in `signfor-local`.

use std::{env, sync::Arc};

use aws_credential_types::Credentials;
use aws_types::SdkConfig;
use signfor_aws::{Emf, S3, SecretsManager, Sqs, sdk_config};
use signfor_config::Starter;
use signfor_context::Context;
use signfor_model::{
    Fault, Span, Time, Timing, UrlToken, hash_of,
    ports::{Ports, System},
    telemetry::{self, LogFormat},
};
use signfor_providers::catalogue;
use signfor_store::{Store, Tables, restore::RestorePoint};

/// `K` is as in [`Context`].
pub struct Stack<K = ()> {
    pub context: Arc<Context<K>>,
    pub name: String,
    pub sdk: SdkConfig,
    pub public_url: String,
    metrics: Arc<Emf>,
}

fn optional(name: &str) -> Option<String> {
    env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

fn required(name: &str) -> Result<String, Fault> {
    optional(name).ok_or_else(|| Fault::new("start-up", format!("{name} is not set")))
}

/// When an invocation must have stopped working, leaving it a moment to answer.
pub fn deadline(context: &lambda_runtime::Context) -> Time {
    Time(context.deadline.cast_signed()) - Span::secs(1)
}

impl<K> Stack<K> {
    /// Also sets up logging. `attempt` is how long one try of an AWS call may take.
    pub fn from_env(attempt: Span) -> Result<Self, Fault> {
        telemetry::init(LogFormat::Json);
        let key = required("AWS_ACCESS_KEY_ID")?;
        let secret = required("AWS_SECRET_ACCESS_KEY")?;
        let credentials = Credentials::new(
            key,
            secret,
            optional("AWS_SESSION_TOKEN"),
            None,
            "environment",
        );
        let sdk = sdk_config(
            required("AWS_REGION")?,
            credentials,
            optional("AWS_ENDPOINT_URL"),
            attempt,
        )?;
        // The SDK's own variables for pointing one service elsewhere.
        let service = |name: &str| match optional(&format!("AWS_ENDPOINT_URL_{name}")) {
            Some(url) => sdk.to_builder().endpoint_url(url).build(),
            None => sdk.clone(),
        };
        let sqs = aws_sdk_sqs::Client::new(&service("SQS"));
        let queue = |name| required(name).map(|url| Arc::new(Sqs::new(sqs.clone(), url)));
        let name = required("SIGNFOR_STACK")?;
        let metrics = match optional("SIGNFOR_MONITORING").as_deref() {
            Some("essential") => Emf::new(&name).essential(),
            _ if optional("SIGNFOR_METRIC_FILTERS").is_some() => Emf::new(&name).with_filters(),
            _ => Emf::new(&name),
        };
        let metrics = Arc::new(metrics);
        let secrets = SecretsManager::new(
            &service("SECRETS_MANAGER"),
            required("SIGNFOR_SECRET_PREFIX")?,
            optional("SIGNFOR_KMS_KEY"),
        );
        let ports = Ports {
            clock: Arc::new(System),
            random: Arc::new(System),
            work: queue("SIGNFOR_WORK_QUEUE")?,
            tickets: queue("SIGNFOR_REPLAY_QUEUE")?,
            dead_letters: queue("SIGNFOR_DEAD_LETTER_QUEUE")?,
            blobs: Arc::new(S3::new(&service("S3"), required("SIGNFOR_BUCKET")?)),
            secrets: Arc::new(secrets),
            metrics: metrics.clone(),
            timing: Timing::DEPLOYED,
        };
        let tables = Tables {
            inbox: required("SIGNFOR_INBOX_TABLE")?,
            control: required("SIGNFOR_CONTROL_TABLE")?,
            state: required("SIGNFOR_STATE_TABLE")?,
        };
        // A time that cannot be read must not stop ingest. The earliest puts the most in doubt.
        let restore_point = optional("SIGNFOR_RESTORED_TO").map(|to| RestorePoint {
            id: hash_of(&[&tables.inbox, &to]),
            to: to.parse().unwrap_or(Time(0)),
        });
        let store = Store::connect(&service("DYNAMODB"), tables, &ports);
        let context = Context::new(store, ports, starter()?);
        if let Some(point) = restore_point {
            context.settings.set_restore_point(point);
        }
        Ok(Self {
            context,
            name,
            public_url: required("SIGNFOR_PUBLIC_URL")?,
            sdk,
            metrics,
        })
    }

    /// Runs one invocation's work, then prints its metrics.
    pub async fn measured<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, lambda_runtime::Error> {
        let result = work.await;
        self.metrics.flush(self.context.now());
        Ok(result)
    }
}

fn starter() -> Result<Option<Starter>, Fault> {
    let Some(provider) =
        optional("SIGNFOR_STARTER_PROVIDER").map(|name| catalogue::canonical(&name))
    else {
        return Ok(None);
    };
    let invalid = |what: &str| Fault::new("start-up", format!("the stack's {what} is not valid"));
    let provider = provider
        .parse()
        .ok()
        .filter(|_| catalogue::names().any(|name| name == provider));
    Ok(Some(Starter {
        provider: provider
            .ok_or_else(|| invalid("Provider parameter (see `signfor providers`)"))?,
        token: UrlToken::parse(&required("SIGNFOR_STARTER_TOKEN")?)
            .ok_or_else(|| invalid("starter token"))?,
        forward_url: optional("SIGNFOR_STARTER_FORWARD_URL"),
        allow_private: optional("SIGNFOR_STARTER_ALLOW_PRIVATE")
            .is_some_and(|flag| flag.eq_ignore_ascii_case("true")),
    }))
}
