//! `signfor config`: what is applied, who changed what, and the way back.

use anyhow::{Context, Result};
use clap::Subcommand;
use serde_json::Value;
use signfor_engine::AnyKind;
use signfor_operator::apply::{Applied, Revision, Rollback};

use super::apply;
use crate::{
    client::{Client, Declined},
    options::Global,
    output::{self, ago},
};

const SHOWN_PATHS: usize = 4;

#[derive(Subcommand)]
pub enum Config {
    /// Print the applied config, with its endpoints
    Show {
        /// An earlier one, from `config history`
        revision: Option<u64>,
    },
    /// List the last 100 configs, with who changed what
    History,
    /// Apply an earlier config again; its endpoints get their URLs back
    Rollback {
        /// From `config history` [default: the one before what is applied]
        revision: Option<u64>,
        /// Only show the difference
        #[arg(long)]
        dry_run: bool,
    },
    /// Print a JSON Schema of signfor.toml, for editors
    Schema,
}

impl Config {
    pub async fn run(self, global: &Global) -> Result<()> {
        let client = Client::connect(global);
        match self {
            Self::Schema => {
                let schema = signfor_config::schema::<AnyKind>();
                output::bytes(format!("{schema:#}\n").as_bytes());
            }
            Self::Show { revision } => {
                let which = revision.map_or("whole".into(), |number| format!("revisions/{number}"));
                let whole: Value = client
                    .await?
                    .get(&format!("/v1/payloads/config/{which}"))
                    .await?;
                let text = signfor_config::to_text(&whole);
                global.report(
                    &whole,
                    if text.is_empty() {
                        "# No config has been applied."
                    } else {
                        text.trim_end()
                    },
                );
            }
            Self::History => {
                let revisions = history(&client.await?).await?;
                global.list(
                    &revisions,
                    "No config has been applied by this version.",
                    &["REVISION", "WHEN", "WHO", "CHANGED"],
                    row,
                );
            }
            Self::Rollback { revision, dry_run } => {
                rollback(global, &client.await?, revision, dry_run).await?
            }
        }
        Ok(())
    }
}

pub(super) async fn history(client: &Client) -> Result<Vec<Revision>> {
    client.all("/v1/payloads/config/revisions").await
}

fn row(one: &Revision) -> Vec<String> {
    let shown = &one.changed[..one.changed.len().min(SHOWN_PATHS)];
    let mut changed = shown.join(", ");
    if let more @ 1.. = one.changes.saturating_sub(shown.len() as u64) {
        changed += &format!(" and {more} more");
    }
    if let Some(number) = one.rolled_back_to {
        changed = format!("back to {number}: {changed}");
    }
    let by = one.by.clone().unwrap_or("not recorded".into());
    vec![one.revision.to_string(), ago(one.at), by, changed]
}

const ROLLBACK: &str = "/v1/config/rollback";

async fn plan(client: &Client, revision: u64) -> Result<Applied> {
    let asked = Rollback {
        revision,
        dry_run: true,
    };
    client.post(ROLLBACK, &asked).await
}

/// The last revision is the one to go back to if an apply was cut short after it.
async fn previous(client: &Client) -> Result<u64> {
    let revisions = history(client).await?;
    if let Some(last) = revisions.first() {
        match plan(client, last.revision).await {
            Ok(planned) if !planned.changes.is_empty() => return Ok(last.revision),
            Err(error) if !error.is::<Declined>() => return Err(error),
            // It is in force, or cannot be applied again.
            Ok(_) | Err(_) => {}
        }
    }
    let before = revisions
        .get(1)
        .context("there is no earlier config to go back to")?;
    Ok(before.revision)
}

async fn rollback(
    global: &Global,
    client: &Client,
    revision: Option<u64>,
    dry_run: bool,
) -> Result<()> {
    let revision = match revision {
        Some(number) => number,
        None => previous(client).await?,
    };
    if apply::show_plan(global, &plan(client, revision).await?, dry_run) {
        global.confirm(&format!("Go back to revision {revision}?"))?;
        let asked = Rollback {
            revision,
            dry_run: false,
        };
        apply::store(client, ROLLBACK, &asked).await?;
        output::note(&format!(
            "Went back to revision {revision}. Change the file too, or this is undone when it is next applied, as `signfor dev` does at every start."
        ));
    }
    Ok(())
}
