//! `signfor endpoints`.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::{Map, Value, json};
use signfor_model::{Name, Pins, SecretName, Span};
use signfor_operator::endpoints::{Activity, Endpoint, ReceiptToken, Refusal, RotateUrl};

use super::handoff;
use crate::{
    client::{Client, escape, path_of, with_query},
    options::{Global, Scope},
    output::{self, ago},
};

#[derive(Subcommand)]
pub enum Endpoints {
    /// List endpoints and their URLs
    List {
        #[command(flatten)]
        scope: Scope,
        /// Part of the tenant's name, in any letter case
        #[arg(long, value_name = "TEXT")]
        search: Option<String>,
    },
    /// Create an endpoint, or change one; repeating it gives the same URL
    Add(Box<Add>),
    /// Set one account's variables and secrets
    Account {
        account: String,
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        own: Own,
        /// Forget them instead
        #[arg(long)]
        remove: bool,
    },
    /// Make an endpoint answer 404 until it is enabled
    Disable(Scope),
    /// Let a disabled endpoint receive again
    Enable(Scope),
    /// Give an endpoint a new URL; the old one works for a while
    RotateUrl {
        #[command(flatten)]
        scope: Scope,
        /// How long the old one goes on working; 0s ends it at once
        #[arg(long, default_value = "24h", value_name = "SPAN")]
        overlap: Span,
    },
    /// Make an endpoint's former URL stop working now
    RevokeUrl(Scope),
    /// Remove an endpoint's URL for good; its events stay
    Remove(Scope),
    /// Show the last day's refusals with their reasons, and the duplicate rate
    Refusals(Scope),
    /// Write the page for a partner's team, in Markdown
    Handoff(Scope),
    /// Issue a bearer token with which a partner can ask what became of its events
    Receipts {
        #[command(flatten)]
        scope: Scope,
        /// Turn receipts off instead
        #[arg(long)]
        off: bool,
    },
}

#[derive(Args)]
pub struct Add {
    #[arg(long)]
    tenant: Name,
    #[arg(long)]
    source: Name,
    /// Share this stored secret, instead of having one of its own
    #[arg(long, value_name = "NAME")]
    secret_name: Vec<SecretName>,
    /// Refuse requests for any other webhook, topic, audience or app; repeat it for several values, or give NAME= to remove it
    #[arg(long = "pin", value_name = "NAME=VALUE", value_parser = pair)]
    pins: Vec<(String, String)>,
    /// Refuse requests from any other address or range; repeat it for several; it replaces the present list
    #[arg(long = "allow-ip", value_name = "RANGE")]
    allow_ips: Vec<String>,
    /// Drop the list of addresses
    #[arg(long, conflicts_with = "allow_ips")]
    allow_any_ip: bool,
    /// What the provider signs, when a proxy is in front
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Quarantine events of any other account
    #[arg(long)]
    account: Option<String>,
    /// Quarantine events of the other mode
    #[arg(long, value_parser = ["live", "test"])]
    mode: Option<String>,
    /// Raise an alarm after this long with no event, such as 6h
    #[arg(long, value_name = "SPAN")]
    expect_every: Option<Span>,
    /// The stored secret with which to reconcile
    #[arg(long, value_name = "NAME")]
    api_key_name: Option<SecretName>,
    /// The provider's API, if not at its usual address
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
    /// Which of the provider's event lists to reconcile with
    #[arg(long, value_name = "LIST")]
    reconcile: Vec<String>,
    #[command(flatten)]
    own: Own,
}

#[derive(Args)]
pub struct Own {
    /// A value for {vars.KEY}
    #[arg(long = "var", value_name = "KEY=VALUE", value_parser = pair)]
    vars: Vec<(String, String)>,
    /// The stored secret that { var = "KEY" } stands for
    #[arg(long = "secret-var", value_name = "KEY=NAME", value_parser = pair)]
    secrets: Vec<(String, String)>,
}

/// The values of each name that is given replace those in `pins`. An empty one removes the pin.
pub(super) fn pinned(mut pins: Pins, given: &[(String, String)]) -> Pins {
    let given = || {
        given
            .iter()
            .map(|(name, value)| (name.to_ascii_lowercase(), value.trim().to_owned()))
    };
    given().for_each(|(name, _)| drop(pins.remove(&name)));
    given()
        .filter(|(_, value)| !value.is_empty())
        .for_each(|(name, value)| pins.entry(name).or_default().push(value));
    pins
}

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.trim().into(), value.into()))
        .ok_or("expected KEY=VALUE")
}

impl Own {
    /// These, over those that are there already.
    fn over(self, present: &Value) -> Value {
        let table = |name: &str| present[name].as_object().cloned().unwrap_or_default();
        let mut vars = table("vars");
        let mut secrets = table("secrets");
        vars.extend(
            self.vars
                .into_iter()
                .map(|(key, value)| (key, value.into())),
        );
        secrets.extend(
            self.secrets
                .into_iter()
                .map(|(key, name)| (key, json!({ "name": name }))),
        );
        json!({ "vars": vars, "secrets": secrets })
    }
}

fn list(global: &Global, endpoints: &[Endpoint]) {
    let row = |e: &Endpoint| {
        vec![
            e.tenant.as_str().into(),
            e.source.as_str().into(),
            e.status.clone(),
            e.url.clone(),
        ]
    };
    global.list(
        endpoints,
        "No endpoint matches, or there is none yet.",
        &["TENANT", "SOURCE", "STATUS", "URL"],
        row,
    );
}

fn note_former_urls(endpoints: &[Endpoint]) {
    for endpoint in endpoints {
        if let (Some(url), Some(until)) = (&endpoint.former_url, endpoint.former_url_until) {
            let tenant = endpoint.tenant.as_str();
            let source = endpoint.source.as_str();
            output::note(&format!(
                "The former URL {url} works until {until}. To end it sooner: signfor endpoints revoke-url --tenant {tenant} --source {source}"
            ));
        }
    }
}

fn note_addresses(endpoint: &Endpoint) {
    let allowed: Vec<String> = endpoint
        .settings
        .allow_ips
        .iter()
        .cloned()
        .map(String::from)
        .collect();
    output::note(&if allowed.is_empty() {
        "It takes requests from any address.".into()
    } else {
        format!("It takes requests only from {}.", allowed.join(", "))
    });
}

impl Endpoints {
    pub async fn run(self, global: &Global, client: &Client) -> Result<()> {
        let path = async |scope: &Scope| {
            Ok::<_, anyhow::Error>(format!(
                "/v1/endpoints{}",
                path_of(&client.endpoint(scope).await?)
            ))
        };
        match self {
            Self::List { scope, search } => {
                let target = with_query("/v1/endpoints", &scope.filter());
                let target = with_query(&target, &json!({ "search": search }));
                let endpoints: Vec<Endpoint> = client.all(&target).await?;
                list(global, &endpoints);
                note_former_urls(&endpoints);
            }
            Self::Add(add) => add.run(global, client).await?,
            Self::Account {
                account,
                scope,
                own,
                remove,
            } => {
                let target = format!(
                    "{}/accounts?account={}",
                    path(&scope).await?,
                    escape(&account)
                );
                let settings: Value = client
                    .send(
                        if remove { "DELETE" } else { "PUT" },
                        &target,
                        &own.over(&Value::Null),
                    )
                    .await?;
                global.report(&settings, "Saved.");
            }
            Self::Disable(scope) => {
                let path = path(&scope).await?;
                global.confirm("Refuse this endpoint's webhooks? Some providers never send a refused one again; `signfor pause` loses nothing.")?;
                list(
                    global,
                    &[client.post(&format!("{path}/disable"), &()).await?],
                );
            }
            Self::Enable(scope) => list(
                global,
                &[client
                    .post(&format!("{}/enable", path(&scope).await?), &())
                    .await?],
            ),
            Self::RotateUrl { scope, overlap } => {
                let path = path(&scope).await?;
                if let Some(former) = client.get::<Endpoint>(&path).await?.former_url {
                    output::note(&format!(
                        "{former} was replaced before, and will stop working at once."
                    ));
                }
                global.confirm(&format!(
                    "Replace this endpoint's URL? The present one will answer 404 after {overlap}."
                ))?;
                let asked = RotateUrl {
                    overlap: Some(overlap),
                };
                let endpoint: Endpoint = client.post(&format!("{path}/rotate-url"), &asked).await?;
                list(global, std::slice::from_ref(&endpoint));
                output::note(match endpoint.former_url {
                    Some(_) => "Give the provider this URL.",
                    None => "Give the provider this URL. The old one no longer works.",
                });
                note_former_urls(std::slice::from_ref(&endpoint));
                if endpoint.receipts {
                    output::note(
                        "Its receipts token ends with the old URL; `signfor endpoints receipts` issues another.",
                    );
                }
            }
            Self::RevokeUrl(scope) => {
                let path = path(&scope).await?;
                let former = client.get::<Endpoint>(&path).await?.former_url;
                if let Some(former) = &former {
                    global.confirm(&format!("Refuse webhooks at {former} from now on?"))?;
                }
                list(
                    global,
                    &[client.post(&format!("{path}/revoke-url"), &()).await?],
                );
                output::note(&match former {
                    Some(former) => format!("Ended {former}."),
                    None => "This endpoint has no former URL that still works.".into(),
                });
            }
            Self::Remove(scope) => {
                let path = path(&scope).await?;
                global.confirm("Remove this endpoint? Its URL will be gone for good.")?;
                list(global, &[client.send("DELETE", &path, &()).await?]);
            }
            Self::Refusals(scope) => refusals(global, client, &scope).await?,
            Self::Handoff(scope) => {
                let page = handoff::page(client, &client.endpoint(&scope).await?).await?;
                global.report(&json!({ "markdown": page }), &page);
            }
            Self::Receipts { scope, off: true } => {
                global.report(
                    &client
                        .send::<Endpoint>(
                            "DELETE",
                            &format!("{}/receipts", path(&scope).await?),
                            &(),
                        )
                        .await?,
                    "Receipts are off.",
                );
            }
            Self::Receipts { scope, off: false } => {
                let endpoint = client.endpoint(&scope).await?;
                if endpoint.receipts {
                    global.confirm("Replace the present token? It stops working at once.")?;
                }
                let issued: ReceiptToken = client
                    .post(
                        &format!("/v1/endpoints{}/receipts", path_of(&endpoint)),
                        &(),
                    )
                    .await?;
                global.report(
                    &issued,
                    &format!(
                        "GET {}EVENT_ID\nAuthorization: Bearer {}\n\nThe token is shown only this once.",
                        issued.url, issued.token
                    ),
                );
            }
        }
        Ok(())
    }
}

impl Add {
    async fn run(self, global: &Global, client: &Client) -> Result<()> {
        let scope = Scope {
            tenant: Some(self.tenant.clone()),
            source: Some(self.source.clone()),
        };
        let present = client.endpoints(&scope).await?.pop();
        let named = |name: &SecretName| json!({ "name": name });
        let pins = present
            .as_ref()
            .map(|endpoint| endpoint.settings.pin.clone());
        let pins = (!self.pins.is_empty()).then(|| pinned(pins.unwrap_or_default(), &self.pins));
        let asked = json!({
            "pin": pins,
            "allow_ips": self.allow_ips,
            "secret": self.secret_name.iter().map(named).collect::<Vec<_>>(),
            "public_url": self.public_url,
            "account": self.account,
            "mode": self.mode,
            "expect_every": self.expect_every,
            "api_key": self.api_key_name.as_ref().map(named),
            "api_url": self.api_url,
            "reconcile": self.reconcile,
        });
        let own = self
            .own
            .over(&json!(present.as_ref().map(|endpoint| &endpoint.settings)));
        let given = [asked, own]
            .into_iter()
            .filter_map(|part| part.as_object().cloned())
            .flatten();
        let mut settings: Map<_, _> = given
            .filter(|(_, value)| !value.is_null() && *value != json!([]))
            .collect();
        if self.allow_any_ip {
            settings.insert("allow_ips".into(), Value::Null);
        }
        let tenant = self.tenant.as_str();
        let source = self.source.as_str();
        let target = format!("/v1/endpoints/{tenant}/{source}");
        let endpoint: Endpoint = client.send("PUT", &target, &settings).await?;
        list(global, std::slice::from_ref(&endpoint));
        if self.allow_any_ip || !endpoint.settings.allow_ips.is_empty() {
            note_addresses(&endpoint);
        }
        if present.is_none() && self.secret_name.is_empty() && !endpoint.secrets.is_empty() {
            output::note(&format!(
                "It answers 503 until it has a secret: signfor secrets set --tenant {tenant} --source {source}"
            ));
        }
        Ok(())
    }
}

async fn refusals(global: &Global, client: &Client, scope: &Scope) -> Result<()> {
    for endpoint in client.endpoints(scope).await? {
        let activity: Activity = client
            .get(&format!("/v1/endpoints{}/activity", path_of(&endpoint)))
            .await?;
        let mut value = json!(activity);
        value["tenant"] = json!(endpoint.tenant);
        value["source"] = json!(endpoint.source);
        let tenant = endpoint.tenant.as_str();
        let source = endpoint.source.as_str();
        let rate = 100.0 * activity.duplicate_rate;
        let refused: u64 = activity.refusals.iter().map(|refusal| refusal.count).sum();
        let figures = format!(
            "{} received (as of the last sweep), {} duplicates ({rate:.1}%), {refused} refused",
            activity.received, activity.duplicates
        );
        global.report(
            &value,
            &format!("{tenant} / {source}, since {}: {figures}", activity.since),
        );
        if !global.json && refused > 0 {
            let row = |refusal: &Refusal| {
                vec![
                    refusal.reason.clone(),
                    refusal.count.to_string(),
                    ago(refusal.last_at),
                    refusal.detail.clone(),
                ]
            };
            output::table(
                &["REASON", "COUNT", "LAST", "DETAIL"],
                activity.refusals.iter().map(row),
            );
        }
    }
    Ok(())
}
