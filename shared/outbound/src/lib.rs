//! Calls to the user's destinations: HTTP, SQS, EventBridge and Lambda.

mod http;
mod targets;

use std::{pin::Pin, sync::Arc};

use async_trait::async_trait;
use aws_types::SdkConfig;
use signfor_model::{
    Span,
    outbound::{Answer, Call, NoAnswer, Outbound, Target},
    sql::Sql,
};

use tokio::sync::OnceCell;

pub use http::client_builder;
pub use signfor_model::address::permitted;

type Loading = Pin<Box<dyn Future<Output = SdkConfig> + Send>>;

pub struct Network {
    http: http::Clients,
    targets: OnceCell<targets::Targets>,
    load_aws: Option<Box<dyn Fn() -> Loading + Send + Sync>>,
    sql: Option<Arc<dyn Sql>>,
}

impl Network {
    /// Without AWS settings, only HTTP destinations can be reached.
    pub fn new(aws: Option<&SdkConfig>) -> Self {
        Self {
            http: http::Clients::default(),
            targets: OnceCell::new_with(aws.map(targets::Targets::new)),
            load_aws: None,
            sql: None,
        }
    }

    /// For a program whose config may come to name something in AWS, and which should not touch AWS until it does.
    pub fn with_aws_when_needed(load: impl Fn() -> Loading + Send + Sync + 'static) -> Self {
        Self {
            load_aws: Some(Box::new(load)),
            ..Self::new(None)
        }
    }

    /// Ahead of the first call that needs the settings.
    pub async fn load_aws(&self) {
        self.targets().await;
    }

    async fn targets(&self) -> Option<&targets::Targets> {
        let Some(load) = &self.load_aws else {
            return self.targets.get();
        };
        let connect = async || targets::Targets::new(&load().await);
        Some(self.targets.get_or_init(connect).await)
    }

    /// The driver is handed in, so that a function which runs no step does not link it.
    pub fn with_sql(self, sql: Arc<dyn Sql>) -> Self {
        Self {
            sql: Some(sql),
            ..self
        }
    }
}

#[async_trait]
impl Outbound for Network {
    async fn http(&self, call: Call) -> Result<Answer, NoAnswer> {
        self.http.call(call).await
    }

    async fn hand(
        &self,
        target: Target<'_>,
        envelope: String,
        timeout: Span,
    ) -> Result<(), NoAnswer> {
        let unconfigured = || {
            NoAnswer::NotSent(
                "this effect needs AWS credentials and a region in the environment".into(),
            )
        };
        let handed = async {
            self.targets()
                .await
                .ok_or_else(unconfigured)?
                .hand(target, envelope)
                .await
        };
        tokio::time::timeout(timeout.duration(), handed)
            .await
            .unwrap_or_else(|_| Err(NoAnswer::Unclear(format!("no answer in {timeout}"))))
    }

    fn sql(&self) -> Option<&dyn Sql> {
        self.sql.as_deref()
    }
}
