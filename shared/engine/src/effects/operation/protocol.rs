//! What one attempt does about an operation: send it, look it up, or wait.

use signfor_config::Connection;
use signfor_model::{
    Fault, Outcome, Reason, Request, Span, Time, clip,
    evidence::{Guard, Mark},
    outbound::{Answer, NoAnswer},
};
use signfor_store::{Begun, Key, Row, Store, Stored};
use signfor_template::{Escape, Path, text_of};

use super::{
    OperationRecord,
    OperationState::*,
    begun,
    config::{Lookup, Spec},
    request, settle,
};
use crate::effects::{
    Done, Failure, Foreseen, Step, Stop,
    breaker::{Destination, Health},
    json_of,
    request::failure,
};

const DEFAULT_LOOKUPS: u32 = 6;
const FIRST_LOOKUP: Span = Span::secs(5);
const MOST_WAITING: usize = 50;

struct Run<'s, 'a> {
    step: &'s Step<'a>,
    connection: &'s Connection,
    spec: &'s Spec,
    key: Key<OperationRecord>,
    request: Request,
    /// `None` until the destination has been called.
    health: Option<Health>,
}

/// It asks the breaker for itself, just before a first send: an operation in doubt must end `unknown`, and not dead.
pub(super) async fn run(
    step: &Step<'_>,
    connection: &Connection,
    spec: &Spec,
) -> Result<Done, Stop> {
    let (step, identity) = &request::identified(step, spec)?;
    let (request, fresh) = request::build(step, connection, spec, identity).await?;
    let key = OperationRecord::of(step.endpoint()).key(&step.key);
    let mut run = Run {
        step,
        connection,
        spec,
        key,
        request,
        health: None,
    };
    let result = run.advance(fresh).await;
    if let Some(health) = run.health {
        Destination::of(step).record(health).await;
    }
    result
}

/// What [`Run::advance`] would find.
pub(super) async fn foresee(
    step: &Step<'_>,
    connection: &Connection,
    spec: &Spec,
) -> Result<Foreseen, Stop> {
    let (step, identity) = request::identified(step, spec)?;
    let (_, fresh) = request::describe(&step, connection, spec, &identity)?;
    let key = OperationRecord::of(step.endpoint()).key(&step.key);
    let record = step.store().value(&key).await?;
    let Some(record) =
        record.filter(|record| !record.is_corrected_by(&fresh, step.progress.replays))
    else {
        return Ok(Foreseen::Acts);
    };
    let parks = |reason, why| Err(Stop::Park(reason, format!("{} {why}", step.key)));
    let is_same_request = record.request_hash == fresh.request_hash;
    match record.state {
        InFlight | Unknown if !is_same_request && record.event == fresh.event => parks(
            Reason::OutcomeUnknown,
            "is in doubt, and was sent with another request",
        ),
        _ if !is_same_request => parks(Reason::RequestMismatch, "was sent with another request"),
        Succeeded => Ok(Foreseen::DoesNothing("its operation has succeeded already")),
        Failed if !record.may_retry(&fresh) => parks(Reason::OperationFailed, "has failed"),
        Unknown if spec.lookup.is_none() => parks(Reason::OutcomeUnknown, "is in doubt"),
        Pending | InFlight | Unknown | Failed => Ok(Foreseen::Acts),
    }
}

pub(super) fn busy() -> Stop {
    Stop::Wait(
        Reason::Busy,
        "another event is working on the same operation".into(),
        None,
    )
}

/// The event, and how often it has been replayed.
pub(super) fn round(step: &Step<'_>) -> String {
    format!("{}/{}", step.row.facts.id, step.progress.replays)
}

/// Parks the event on the operation's list, so that settling the operation wakes it. `None` if the list is full.
pub(super) fn park_for(
    store: &Store,
    row: &Row,
    read: &Stored<OperationRecord>,
    mut record: OperationRecord,
    reason: Reason,
    detail: &str,
) -> Result<Option<Stop>, Fault> {
    let own = &row.facts.key;
    if !record.waiting.contains(own) {
        if record.waiting.len() >= MOST_WAITING {
            return Ok(None);
        }
        record.waiting.push(own.clone());
    }
    let (write, _) = store.replacing(
        &OperationRecord::of(&own.endpoint).key(&read.sort_key),
        Some(read),
        record,
    )?;
    let operation = read.sort_key.clone();
    let detail = detail.to_owned();
    Ok(Some(Stop::ParkForOperation {
        reason,
        operation,
        detail,
        record: Box::new(write),
    }))
}

impl Run<'_, '_> {
    /// Does whatever the record calls for. `fresh` is the record that this request would have if it were new.
    async fn advance(&mut self, fresh: OperationRecord) -> Result<Done, Stop> {
        let Some(read) = self.step.store().get(&self.key).await? else {
            return self.send(None, fresh).await;
        };
        let record = read.value.clone();
        let now = self.step.now();
        if record.is_corrected_by(&fresh, self.step.progress.replays) {
            return self
                .send(
                    Some(&read),
                    OperationRecord {
                        sends: record.sends,
                        waiting: record.waiting,
                        ..fresh
                    },
                )
                .await;
        }
        if record.request_hash != fresh.request_hash {
            let detail = format!(
                "{} was begun by {} with another request",
                self.step.key, record.event
            );
            if record.event == fresh.event && matches!(record.state, InFlight | Unknown) {
                return Err(begun::park_in_doubt(
                    &self.step.engine.context,
                    self.step.row,
                    &read,
                    &detail,
                )
                .await);
            }
            return Err(Stop::Park(Reason::RequestMismatch, detail));
        }
        match record.state {
            Succeeded if record.event == self.step.row.facts.id => Ok(Outcome::Applied.into()),
            Succeeded => Ok(Outcome::Duplicate.into()),
            Pending => self.send(Some(&read), record).await,
            Failed if record.may_retry(&fresh) => self.send(Some(&read), record).await,
            Failed => {
                let detail = format!(
                    "{} failed: {}",
                    self.step.key,
                    record.detail.as_deref().unwrap_or_default()
                );
                let parked = park_for(
                    self.step.store(),
                    self.step.row,
                    &read,
                    record,
                    Reason::OperationFailed,
                    &detail,
                )?;
                Err(parked.unwrap_or(Stop::Park(Reason::OperationFailed, detail)))
            }
            InFlight if now < record.not_before => Err(busy()),
            InFlight | Unknown if !Guard::UnknownState.holds() => {
                self.send(Some(&read), record).await
            }
            InFlight => {
                Mark::OperationLeaseExpired.reached();
                self.put_in_doubt(&read, "its sender never reported back")
                    .await
            }
            Unknown => self.look_up(read).await,
        }
    }

    async fn send(
        &mut self,
        read: Option<&Stored<OperationRecord>>,
        record: OperationRecord,
    ) -> Result<Done, Stop> {
        let step = self.step;
        let store = self.step.store();
        let now = self.step.now();
        step.check_time()?;
        let resend = record.state == Unknown;
        let forgotten_since = if resend {
            None
        } else {
            self.forgotten_since(read).await?
        };
        if !resend && forgotten_since.is_none() {
            Destination::of(step).admit().await?;
        }
        let in_flight = OperationRecord {
            state: InFlight,
            sends: record.sends + u32::from(forgotten_since.is_none()),
            in_doubt_since: forgotten_since.or(record.in_doubt_since).or(Some(now)),
            not_before: step.deadline + step.engine.ports().timing.lease_margin,
            event: step.row.facts.id,
            updated_at: now,
            ..record
        };
        let (write, in_flight) = store.replacing(&self.key, read, in_flight)?;
        let begun = Begun {
            operation: step.key.clone(),
            step: step.effect.name.clone(),
            round: step.progress.round,
            index: step.index,
        };
        if !store
            .commit(&[write, store.beginning(step.row, &begun)?])
            .await?
        {
            return Err(busy());
        }
        if forgotten_since.is_some() {
            let why = "it may have been sent in the time that a restore undid";
            return self.put_in_doubt(&in_flight, why).await;
        }
        let began = step.now();
        // The write may have taken long, and a call after the lease could cross with a look-up.
        let answer = match step.check_time() {
            Ok(()) => {
                step.send(
                    self.connection,
                    self.connection.own_reach(),
                    self.request.clone(),
                )
                .await
            }
            Err(_) => Err(NoAnswer::NotSent(
                "there was no time left to send it".into(),
            )),
        };
        match &answer {
            Ok(answer) if answer.is_success() => step.count_success(began, Some(answer.status)),
            Ok(answer) => {
                step.count_failure(began, Some(answer.status), &failure(answer, began).detail)
            }
            Err(why) => step.count_failure(began, None, &why.to_string()),
        }
        self.health = Some(match &answer {
            Ok(answer) => Health::of(answer.status, answer.retry_after(step.now())),
            Err(why) => Health::Down(why.to_string()),
        });
        let (state, stop) = match answer {
            Ok(answer) if answer.is_success() => {
                let reference = self
                    .spec
                    .reference
                    .as_ref()
                    .and_then(|path| value_at(&answer, path));
                settle::succeed(
                    &step.engine.context,
                    &self.key,
                    reference,
                    &step.row.facts.key,
                )
                .await?;
                return Ok(Done {
                    status: Some(answer.status),
                    ..Outcome::Applied.into()
                });
            }
            // A refusal of this send says nothing about an earlier one.
            Ok(answer) if resend => {
                return self
                    .put_in_doubt(&in_flight, &format!("sent again: HTTP {}", answer.status))
                    .await;
            }
            Err(why) if resend => {
                return self
                    .put_in_doubt(&in_flight, &format!("sent again: {why}"))
                    .await;
            }
            Ok(answer) => match answer.status {
                401 | 403 | 425 | 429 => (Pending, Stop::Failed(failure(&answer, step.now()))),
                // 409 is how several APIs say that the same key is still being worked on, and a proxy may
                // answer 408 after it has passed the request on.
                400..=499 if ![408, 409].contains(&answer.status) => (
                    Failed,
                    Stop::Failed(Failure {
                        fatal: Some(Reason::OperationFailed),
                        ..failure(&answer, step.now())
                    }),
                ),
                status => {
                    return self
                        .put_in_doubt(&in_flight, &format!("HTTP {status}"))
                        .await;
                }
            },
            Err(NoAnswer::Unclear(why)) => return self.put_in_doubt(&in_flight, &why).await,
            Err(why) => (Pending, why.into()),
        };
        let detail = if let Stop::Failed(failure) = &stop {
            Some(failure.detail.clone())
        } else {
            None
        };
        let failed_in = (state == Failed).then(|| round(step));
        let mut refused = OperationRecord {
            state,
            detail,
            failed_in,
            in_doubt_since: None,
            updated_at: step.now(),
            ..in_flight.value.clone()
        };
        if state == Failed && !refused.waiting.contains(&step.row.facts.key) {
            refused.waiting.push(step.row.facts.key.clone());
        }
        store
            .replace(&self.key, Some(&in_flight), refused)
            .await?
            .ok_or_else(busy)?;
        Err(stop)
    }

    /// The time that the tables were restored to, if this operation may have been sent after it and forgotten.
    async fn forgotten_since(
        &self,
        read: Option<&Stored<OperationRecord>>,
    ) -> Result<Option<Time>, Fault> {
        let restore = self.step.engine.settings().restore().await?;
        let restore = restore.filter(|restore| match read {
            Some(read) => restore.may_have_undone_changes_since(read.value.updated_at),
            None => restore.may_have_run(&self.step.row.facts),
        });
        Ok(restore.map(|restore| restore.to))
    }

    /// Records that the call may or may not have been applied.
    async fn put_in_doubt(&self, read: &Stored<OperationRecord>, why: &str) -> Result<Done, Stop> {
        let unknown = OperationRecord {
            state: Unknown,
            detail: Some(why.into()),
            ..read.value.clone()
        };
        settle::note_doubt(self.step.store(), self.step.endpoint(), &read.sort_key).await?;
        self.wait_or_park(read, unknown).await
    }

    fn lookup_left(&self, record: &OperationRecord) -> Option<&Lookup> {
        self.spec
            .lookup
            .as_ref()
            .filter(|lookup| record.lookups < lookup.attempts.unwrap_or(DEFAULT_LOOKUPS))
    }

    /// Writes `record`, and has the event wait for the next look-up, or for a person if there is none left.
    async fn wait_or_park(
        &self,
        read: &Stored<OperationRecord>,
        mut record: OperationRecord,
    ) -> Result<Done, Stop> {
        let store = self.step.store();
        let now = self.step.now();
        let detail = format!(
            "{}: {}",
            self.step.key,
            record.detail.as_deref().unwrap_or("unclear")
        );
        record.updated_at = now;
        if let Some(lookup) = self.lookup_left(&record) {
            let due = now
                + lookup
                    .first
                    .unwrap_or(FIRST_LOOKUP)
                    .scaled(1 << record.lookups.min(20), 1)
                    .min(Span::hours(1));
            store
                .replace(
                    &self.key,
                    Some(read),
                    OperationRecord {
                        not_before: due,
                        ..record
                    },
                )
                .await?
                .ok_or_else(busy)?;
            return Err(Stop::Wait(Reason::LookingUp, detail, Some(due)));
        }
        Mark::OperationParked.reached();
        Err(park_for(
            store,
            self.step.row,
            read,
            record,
            Reason::OutcomeUnknown,
            &detail,
        )?
        .unwrap_or_else(busy))
    }

    async fn look_up(&mut self, read: Stored<OperationRecord>) -> Result<Done, Stop> {
        let step = self.step;
        let mut record = read.value.clone();
        let Some(lookup) = self.lookup_left(&record) else {
            return self.wait_or_park(&read, record).await;
        };
        if step.now() < record.not_before {
            return Err(Stop::Wait(
                Reason::LookingUp,
                format!("{}: waiting for the next look-up", step.key),
                Some(record.not_before),
            ));
        }
        step.check_time()?;
        let mut request = Request {
            method: "GET".into(),
            url: step.render(&lookup.url, Escape::Url)?,
            ..Request::default()
        };
        step.add_headers(self.connection, &mut request.headers)
            .await?;
        step.confirm_claim().await?;
        let began = step.now();
        let answer = step
            .send(self.connection, self.connection.reach(&lookup.url), request)
            .await
            .ok();
        if let Some(reference) = answer
            .as_ref()
            .filter(|answer| answer.is_success())
            .and_then(|answer| value_at(answer, &lookup.found))
        {
            Mark::OperationFoundByLookup.reached();
            step.count_success(began, answer.as_ref().map(|answer| answer.status));
            settle::succeed(
                &step.engine.context,
                &self.key,
                Some(reference),
                &step.row.facts.key,
            )
            .await?;
            return Ok(Outcome::Applied.into());
        }
        // Only a clear "not there" counts. An error, or an answer that cannot be read, proves nothing.
        let absent = answer.is_some_and(|answer| {
            answer.status == 404 || (answer.is_success() && json_of(&answer).is_some())
        });
        record.lookups += 1;
        if absent && self.key_is_young(record.in_doubt_since) {
            Mark::OperationResent.reached();
            return self.send(Some(&read), record).await;
        }
        record.detail = Some(
            if absent {
                "the look-up does not find it"
            } else {
                "the look-up failed"
            }
            .into(),
        );
        self.wait_or_park(&read, record).await
    }

    /// A look-up can lag, so a second send is safe only while the target certainly still knows the key.
    fn key_is_young(&self, first_sent: Option<Time>) -> bool {
        let lifetime = self
            .spec
            .idempotency
            .as_ref()
            .map(|idempotency| idempotency.lifetime);
        lifetime
            .zip(first_sent)
            .is_some_and(|(lifetime, first_sent)| {
                self.step.now() - first_sent < lifetime.scaled(1, 2)
            })
    }
}

fn value_at(answer: &Answer, path: &Path) -> Option<String> {
    let body = json_of(answer)?;
    let value = path.find(&body)?;
    let blank = ["null", "false", "0", "\"\"", "[]", "{}"].contains(&value.to_string().as_str());
    (!blank).then(|| clip(text_of(value).unwrap_or("found"), 256))
}
