//! Settling an operation, in one transaction with the events that are parked for it.

use serde::{Deserialize, Serialize};
use signfor_model::{EndpointKey, EventKey, Fault, Happening, Moment, Reason};
use signfor_store::{Key, Store, Stored, watch::Doubt};

use super::{OperationRecord, OperationState, outlook::is_parked_for};
use crate::Context;

const TRIES: usize = 8;

/// What a person found out.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Resolution {
    /// It happened. Its events go on to their next steps.
    Succeeded,
    /// It did not happen and should not. Its events are dead.
    Failed,
    /// It did not happen; send it again, under the same key.
    Resend,
}

#[derive(Debug, thiserror::Error)]
pub enum Unresolvable {
    #[error("there is no such operation")]
    NotFound,
    #[error("the operation is {0}; only an unknown or failed one can be resolved")]
    Settled(OperationState),
    #[error("the operation is failed already")]
    FailedAlready,
    #[error(transparent)]
    Fault(#[from] Fault),
}

fn keeps_changing() -> Fault {
    Fault::new("TransactWriteItems", "the operation keeps changing")
}

/// Lists an operation as in doubt, so that it stays in sight if its event is dismissed or erased.
pub(super) async fn note_doubt(
    store: &Store,
    endpoint: &EndpointKey,
    id: &str,
) -> Result<(), Fault> {
    let endpoint = endpoint.clone();
    store.put(&Doubt::all().key(id), &Doubt { endpoint }).await
}

/// A success is the truth whatever the record says by now, so this is not fenced.
pub(super) async fn succeed(
    context: &Context,
    key: &Key<OperationRecord>,
    reference: Option<String>,
    by: &EventKey,
) -> Result<(), Fault> {
    for _ in 0..TRIES {
        let Some(read) = context
            .store
            .get(key)
            .await?
            .filter(|read| read.value.state != OperationState::Succeeded)
        else {
            return Ok(());
        };
        let next = OperationRecord {
            state: OperationState::Succeeded,
            reference: reference.clone(),
            detail: None,
            ..read.value.clone()
        };
        let who = if read.value.waiting.contains(by) {
            "a late answer"
        } else {
            "another event's call"
        };
        if let Some((_, woken)) = write(context, key, &read, next, who).await? {
            context.ports.work.send(&woken).await;
            return Ok(());
        }
    }
    Err(keeps_changing())
}

pub async fn resolve(
    context: &Context,
    endpoint: &EndpointKey,
    id: &str,
    resolution: Resolution,
    reference: Option<String>,
    who: &str,
) -> Result<OperationRecord, Unresolvable> {
    let key = OperationRecord::of(endpoint).key(id);
    for _ in 0..TRIES {
        let read = context
            .store
            .get(&key)
            .await?
            .ok_or(Unresolvable::NotFound)?;
        let abandoned =
            read.value.state == OperationState::InFlight && read.value.not_before <= context.now();
        let reopened = read.value.state == OperationState::Failed;
        if reopened && resolution == Resolution::Failed {
            return Err(Unresolvable::FailedAlready);
        }
        if read.value.state != OperationState::Unknown && !abandoned && !reopened {
            return Err(Unresolvable::Settled(read.value.state));
        }
        let mut next = OperationRecord {
            detail: Some(format!("resolved by an operator: {resolution}")),
            lookups: 0,
            failed_in: None,
            ..read.value.clone()
        };
        match resolution {
            Resolution::Succeeded => {
                (next.state, next.reference) = (OperationState::Succeeded, reference.clone())
            }
            Resolution::Failed => {
                (next.state, next.in_doubt_since) = (OperationState::Failed, None)
            }
            Resolution::Resend => {
                (next.state, next.in_doubt_since) = (OperationState::Pending, None)
            }
        }
        if let Some((settled, woken)) = write(
            context,
            &key,
            &read,
            next,
            &format!("{resolution}, by {who}"),
        )
        .await?
        {
            context.ports.work.send(&woken).await;
            return Ok(settled);
        }
    }
    Err(keeps_changing().into())
}

/// For a pending operation that wakes no event. `None` if its own is unfinished, and so will come back to it.
async fn how_to_send(store: &Store, record: &OperationRecord) -> Result<Option<String>, Fault> {
    let row = match store.locate(record.event).await? {
        Some(entry) => store.row(&entry.key).await?,
        None => None,
    };
    let Some(row) = row.filter(|row| !row.progress.erased) else {
        return Ok(Some(
            "its event's payload has gone, so only a new event can send it".into(),
        ));
    };
    let whole = store.whole(row).await?;
    let is_finished = whole
        .parts()
        .iter()
        .all(|part| !part.progress.state.is_pending());
    Ok(is_finished.then(|| {
        format!(
            "no event is left to send it; run `signfor replay {} --effect {} --again`",
            record.event,
            record.effect.as_str()
        )
    }))
}

type Settled = Option<(OperationRecord, Vec<signfor_model::ports::Outgoing>)>;

/// `None` if the operation or one of its events changed meanwhile.
async fn write(
    context: &Context,
    key: &Key<OperationRecord>,
    read: &Stored<OperationRecord>,
    mut next: OperationRecord,
    note: &str,
) -> Result<Settled, Fault> {
    let now = context.now();
    let rows = context.store.rows(&next.waiting).await?;
    if next.state != OperationState::Failed {
        next.waiting.clear();
    }
    let mut writes = Vec::new();
    let mut woken = Vec::new();
    // A look-up that has sent it again leaves it in flight, and still listed.
    if read.value.state == OperationState::Unknown || read.value.lookups > 0 {
        writes.push(Doubt::all().key(&read.sort_key).delete());
    }
    for row in rows.iter().filter(|row| is_parked_for(row, &read.sort_key)) {
        let mut progress = row.progress.clone();
        let moment = Moment::new(now, Happening::Resolved, note);
        if next.state == OperationState::Failed {
            progress.record(moment);
            progress.park(
                Reason::OperationFailed,
                &format!("{} was resolved as failed", read.sort_key),
                now,
            );
        } else {
            progress = row.revived(moment, context.ports.timing.watch);
            woken.push(row.facts.pointer());
        }
        writes.push(context.store.advancing(row, progress)?);
    }
    if next.state == OperationState::Pending && woken.is_empty() {
        next.detail = how_to_send(&context.store, &next).await?.or(next.detail);
    }
    // A restore may have undone this very resend. The old time has the processor treat it as in doubt.
    let restore = context.settings.restore().await?;
    let may_be_repeated = read.value.state == OperationState::Failed
        && next.state == OperationState::Pending
        && restore
            .is_some_and(|restore| restore.may_have_undone_changes_since(read.value.updated_at));
    let updated_at = if may_be_repeated {
        read.value.updated_at
    } else {
        now
    };
    let (write, settled) =
        context
            .store
            .replacing(key, Some(read), OperationRecord { updated_at, ..next })?;
    writes.push(write);
    Ok(context
        .store
        .commit(&writes)
        .await?
        .then_some((settled.value, woken)))
}
