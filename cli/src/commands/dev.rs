//! `signfor dev`.

use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use signfor_engine::{File, effects::handler::Effects};
use signfor_model::{
    Span,
    telemetry::{self, LogFormat},
};
use signfor_operator::endpoints::Endpoint;
use signfor_outbound::Network;
use signfor_postgres::Postgres;
use signfor_providers::samples;

use super::{apply, config, config_file, reload};
use crate::{
    client::Client,
    options::{Global, Scope},
    output,
    signals::interrupted,
    stack,
};

#[derive(Args)]
pub struct Dev {
    /// The port for webhooks; 0 picks a free one [default: this folder's last, or 8787]
    #[arg(long)]
    port: Option<u16>,
    /// How often to reconcile endpoints that have an `api_key`; 0s for never
    #[arg(long, default_value = "1m", value_name = "SPAN")]
    reconcile_every: Span,
    /// Do not apply the config again when it is saved
    #[arg(long)]
    no_reload: bool,
}

impl Dev {
    pub async fn run(self, global: &Global, effects: Effects) -> Result<()> {
        telemetry::init(if global.json {
            LogFormat::Json
        } else {
            LogFormat::Text
        });
        let (parts, file) = config_file::load(global, &global.config, config_file::Purpose::Use)?;
        // AWS is touched only if an effect names something there.
        let in_aws = file
            .config
            .effects
            .values()
            .any(|effect| effect.profile().needs_aws);
        let options = global.clone();
        let network = Network::with_aws_when_needed(move || {
            let options = options.clone();
            Box::pin(async move { stack::aws_config(&options).await })
        });
        if in_aws {
            network.load_aws().await;
        }
        let stop = interrupted()?;
        let dev = signfor_local::Dev::open(
            &global.folder(),
            self.port,
            self.reconcile_every,
            Arc::new(network.with_sql(Arc::new(Postgres::default()))),
        )
        .await?;
        dev.engine().register(effects);
        let client = Client::new(dev.operator.clone());
        let is_first_start = config::history(&client).await?.is_empty();
        let applied = reload::store(&client, apply::request(parts.clone(), &file)).await?;
        // With --json, standard error is a log of JSON lines.
        if !is_first_start && !global.json && !applied.changes.is_empty() {
            for change in &applied.changes {
                output::note(&apply::describe(change));
            }
            output::note(&format!("Applied {}.", global.config.display()));
        }
        let endpoints = client.endpoints(&Scope::default()).await?;
        if global.json {
            endpoints.iter().for_each(output::json)
        } else {
            welcome(global, &dev.address, &endpoints, &file)
        }
        let watch = async {
            tokio::select! {
                () = stop => {}
                () = reload::watch(global, &client, parts), if !self.no_reload && global.config.is_file() => {}
            }
        };
        Ok(dev.serve(watch).await?)
    }
}

fn welcome(global: &Global, address: &signfor_local::Address, endpoints: &[Endpoint], file: &File) {
    output::say(&format!("signfor is receiving on {}\n", address.url));
    output::table(
        &["TENANT", "SOURCE", "URL"],
        endpoints.iter().map(|e| {
            vec![
                e.tenant.as_str().into(),
                e.source.as_str().into(),
                e.url.clone(),
            ]
        }),
    );
    let data = global
        .data
        .as_ref()
        .map(|folder| format!(" --data {}", folder.display()))
        .unwrap_or_default();
    let trigger = endpoints.iter().find_map(|endpoint| {
        let source = file
            .config
            .sources
            .get(&endpoint.source)
            .filter(|source| source.provider.can_trigger())?;
        let examples: Vec<String> = samples::of(&source.provider_name)
            .into_iter()
            .filter_map(|sample| sample.example)
            .collect();
        let kind = examples
            .iter()
            .find(|kind| source.wants(kind))
            .or(examples.first())?;
        let shared = endpoints
            .iter()
            .filter(|other| other.source == endpoint.source)
            .count()
            > 1;
        let tenant = if shared {
            format!(" --tenant {}", endpoint.tenant.as_str())
        } else {
            String::new()
        };
        Some(format!("trigger {} {kind}{tenant}", source.name.as_str()))
    });
    let program = std::env::args().next().unwrap_or("signfor".into());
    output::say("\nIn another terminal, try:");
    for command in trigger
        .iter()
        .map(String::as_str)
        .chain(["events list", "status", "console"])
    {
        output::say(&format!("  {program} {command}{data}"));
    }
    output::say(&format!(
        "\nMetrics: {}/metrics. Ctrl-C stops it, and nothing is lost.",
        address.operator_url
    ));
}
