//! Calling the operator API of a deployed stack or of `signfor dev`.

mod http;
mod remote;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use signfor_console::Backend;
use signfor_engine::{Config, select::Filter};
use signfor_model::{EndpointKey, Secret, SecretName, clip};
use signfor_operator::{
    Answer, Invocation, List, endpoints::Endpoint, secrets::Revealed, status::Status,
};
use signfor_providers::{Provider, catalogue};
use signfor_template::text_of;

use crate::{
    options::{Global, Scope},
    output::Misuse,
};
use remote::Remote;

pub use http::{deliver, http_for, is_throttle};

pub struct Client(Arc<dyn Backend>);

/// The API understood a call and will not do it, so trying again would not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Declined(String);

pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// `path`, with the fields of `query` that are set.
pub fn with_query(path: &str, query: &impl Serialize) -> String {
    let fields = serde_json::json!(query);
    let pairs = fields
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(name, value)| Some(format!("{name}={}", escape(text_of(value)?))));
    pairs.fold(path.to_owned(), |target, pair| {
        format!(
            "{target}{}{pair}",
            if target.contains('?') { '&' } else { '?' }
        )
    })
}

impl Client {
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self(backend)
    }

    pub fn backend(self) -> Arc<dyn Backend> {
        self.0
    }

    pub async fn connect(global: &Global) -> Result<Self> {
        Ok(Self(Arc::new(Remote::find(global).await?)))
    }

    pub async fn raw(&self, method: &str, target: &str, body: Vec<u8>) -> Result<Vec<u8>> {
        let call = Invocation {
            caller: Some("signfor dev".into()),
            method: method.into(),
            target: target.into(),
            body,
        };
        let Answer { status, body, .. } = self.0.call(call).await;
        if (200..300).contains(&status) {
            return Ok(body);
        }
        // Our own errors are under `error`, and API Gateway's under `message`.
        let answer = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        Err(
            match (status, answer["error"].as_str(), answer["message"].as_str()) {
                (400 | 404, Some(ours), _) => Declined(ours.into()).into(),
                (_, Some(ours), _) => anyhow!("{ours}"),
                (403, _, Some(why)) if why != "Forbidden" && !why.contains("not authorized") => {
                    anyhow!(
                        "AWS did not accept the call's signature; check your credentials and clock: {}",
                        clip(why, 200)
                    )
                }
                (403, ..) => anyhow!(
                    "access denied; this call needs the stack's operator policy (the read-only one sees no payloads, the support one no secrets or endpoints, and neither changes anything)"
                ),
                (429 | 503, ..) => anyhow!(
                    "the operator API answered HTTP {status}; it may be throttled, as it is when the account's Lambda concurrency is used up"
                ),
                _ => anyhow!("the operator API answered HTTP {status}"),
            },
        )
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: &str,
        target: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        Self::read(&self.raw(method, target, serde_json::to_vec(body)?).await?)
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        target: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.send("POST", target, body).await
    }

    pub async fn get<T: DeserializeOwned>(&self, target: &str) -> Result<T> {
        Self::read(&self.raw("GET", target, Vec::new()).await?)
    }

    fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
        let value = signfor_template::json::parse_own(body).map_err(anyhow::Error::from);
        let value = value.and_then(|value| Ok(serde_json::from_value(value)?));
        value.context(
            "the answer was not understood; are the CLI and the stack of the same version?",
        )
    }

    /// Walks a list a page at a time, for as long as `visit` returns true.
    pub async fn pages<T: DeserializeOwned>(
        &self,
        target: &str,
        mut visit: impl FnMut(Vec<T>) -> bool,
    ) -> Result<()> {
        let mut cursor = None::<String>;
        loop {
            let List { items, next } = self
                .get(&with_query(
                    target,
                    &serde_json::json!({ "cursor": cursor }),
                ))
                .await?;
            cursor = next;
            if !visit(items) || cursor.is_none() {
                return Ok(());
            }
        }
    }

    pub async fn all<T: DeserializeOwned>(&self, target: &str) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let keep = |items: Vec<T>| {
            all.extend(items);
            true
        };
        self.pages(target, keep).await?;
        Ok(all)
    }

    pub async fn endpoints(&self, scope: &Scope) -> Result<Vec<Endpoint>> {
        self.all(&with_query("/v1/endpoints", &scope.filter()))
            .await
    }

    /// A policy may allow endpoints' names and not their URLs. A stack of an earlier version has only the latter.
    pub async fn endpoint_names(&self, scope: &Scope) -> Result<Vec<EndpointKey>> {
        match self
            .all(&with_query("/v1/status/endpoints", &scope.filter()))
            .await
        {
            Ok(names) => Ok(names),
            Err(_) => {
                self.all(&with_query("/v1/endpoints", &scope.filter()))
                    .await
            }
        }
    }

    /// Says so if a tenant or source is mistyped, so that "no match" is not read as "all clear".
    pub async fn check_scope(&self, scope: &Scope) -> Result<()> {
        let found = (scope.tenant.is_none() && scope.source.is_none())
            || !self.endpoint_names(scope).await?.is_empty();
        if !found {
            crate::output::note(
                "note: no endpoint has that tenant and source now; `signfor endpoints list` shows those that exist",
            );
        }
        Ok(())
    }

    /// The same for a selector, and its effect too. Events can still name an effect that has been removed.
    pub async fn check_selector(&self, selector: &Filter) -> Result<()> {
        if let Some(effect) = &selector.effect
            && !self
                .get::<Status>("/v1/status")
                .await?
                .effects
                .contains(effect)
        {
            crate::output::note(&format!(
                "note: the config has no effect `{}` now",
                effect.as_str()
            ));
        }
        self.check_scope(&Scope::from(selector)).await?;
        self.note_key_gaps(selector).await
    }

    /// Says what a selection by key cannot find.
    pub async fn note_key_gaps(&self, selector: &Filter) -> Result<()> {
        if selector.key.is_some() {
            let query =
                serde_json::json!({ "key": selector.key, "source": selector.source, "limit": 1 });
            let found: signfor_operator::events::Events =
                self.get(&with_query("/v1/events", &query)).await?;

            crate::output::note_uncovered(&found.uncovered);
        }
        Ok(())
    }

    /// The one endpoint that `scope` leaves.
    pub async fn endpoint(&self, scope: &Scope) -> Result<Endpoint> {
        only(self.endpoints(scope).await?)
    }

    pub async fn endpoint_name(&self, scope: &Scope) -> Result<EndpointKey> {
        only(self.endpoint_names(scope).await?)
    }

    pub async fn config(&self) -> Result<Config> {
        let data: Value = self.get("/v1/payloads/config").await?;
        Config::effective(Some(&data), None)
            .map_err(|_| anyhow!("the stored config needs a later version of this CLI"))
    }

    pub async fn provider(&self, endpoint: &Endpoint) -> Result<Arc<Provider>> {
        let configured = self
            .config()
            .await?
            .sources
            .get(&endpoint.source)
            .map(|source| source.provider.clone());
        configured
            .or_else(|| catalogue::get(endpoint.provider.as_deref()?))
            .context("the endpoint's source is not configured")
    }

    pub async fn secret(&self, name: &SecretName) -> Result<Vec<Secret>> {
        Ok(self
            .get::<Revealed>(&format!(
                "/v1/payloads/secrets?name={}",
                escape(name.as_str())
            ))
            .await?
            .keys)
    }
}

fn only<T>(mut endpoints: Vec<T>) -> Result<T> {
    match (endpoints.pop(), endpoints.len()) {
        (Some(only), 0) => Ok(only),
        (Some(_), others) => {
            bail!(Misuse(format!(
                "{} endpoints match; say which with --tenant and --source",
                others + 1
            )))
        }
        (None, _) => {
            bail!("no endpoint matches; `signfor endpoints list` shows those that exist")
        }
    }
}

/// `/{tenant}/{source}`
pub fn path_of(endpoint: &Endpoint) -> String {
    format!("/{}/{}", endpoint.tenant.as_str(), endpoint.source.as_str())
}
