//! Tables that were put back in time have forgotten the refunds that were sent since.

use std::sync::Arc;

use serde_json::json;
use signfor_context::Context;
use signfor_engine::Engine;
use signfor_model::Span;
use signfor_operator::Operator;
use signfor_store::restore::RestorePoint;

use super::{
    partner::Partner,
    protocol::{BLIND, ask, asking, looked_up, refunding, resolve, set_up},
};
use crate::world::*;

/// New processes, which have been told that the tables are as they were at this moment.
fn restored(world: &mut World, id: &str) {
    let point = RestorePoint {
        id: id.into(),
        to: world.now(),
    };
    let start = || {
        let context = Context::new(world.store.clone(), world.ports.clone(), None);
        let engine = Engine::deployed(context, world.destination.clone());
        engine.settings().set_restore_point(point.clone());
        Arc::new(engine)
    };
    (world.engine, world.operator) = (start(), Operator::new(start(), BASE_URL, None));
}

/// What the partner did in the time that was undone.
fn already_refunded(partner: &Partner) {
    partner
        .books()
        .refunds
        .push(json!({ "id": "rf_1", "reference": "re_1" }));
}

async fn resume(world: &World) {
    world.api("POST", "/v1/resume", json!({})).await;
    world.run_for(Span::mins(30)).await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_until_a_person_resumes_though_events_are_accepted() {
    let (mut world, partner) = set_up(BLIND).await;
    restored(&mut world, "first");
    assert_eq!(world.settle(&ask("evt_1")).await, "paused");
    let status = world.get("/v1/status").await;
    assert_eq!(status["pauses"][0]["by"], "the restore", "{status}");
    world.run_for(Span::mins(30)).await;
    assert_eq!(
        (world.fate("evt_1").await.as_str(), partner.posts()),
        ("paused", 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_refund_that_may_have_run_is_unknown_and_is_not_sent() {
    for is_in_the_copy in [true, false] {
        let (mut world, partner) = set_up(BLIND).await;
        if is_in_the_copy {
            world.stripe(&ask("evt_1")).await;
        }
        restored(&mut world, "first");
        // The provider's resend, if the copy lacks it.
        world.stripe(&ask("evt_1")).await;
        resume(&world).await;
        assert_eq!(
            world.row("evt_1").await.progress.state.to_string(),
            "unknown"
        );
        assert_eq!(partner.posts(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_was_waiting_for_a_retry_is_unknown_too() {
    let (mut world, partner) = set_up(BLIND).await;
    partner.refuses_with(429);
    world.fate_of(&ask("evt_1")).await;
    restored(&mut world, "first");
    tokio::time::sleep(Span::mins(1).duration()).await;
    resume(&world).await;
    assert_eq!(
        world.row("evt_1").await.progress.state.to_string(),
        "unknown"
    );
    assert_eq!(partner.posts(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_resend_of_one_that_had_failed_is_in_doubt_once() {
    let (mut world, partner) = set_up(BLIND).await;
    partner.refuses_with(422);
    assert_eq!(world.settle(&ask("evt_1")).await, "operation_failed");
    restored(&mut world, "first");
    resume(&world).await;
    resolve(&world, json!({ "resolution": "resend" })).await;
    assert_eq!(
        world.row("evt_1").await.progress.state.to_string(),
        "unknown"
    );
    assert_eq!(partner.posts(), 1);
    resolve(&world, json!({ "resolution": "resend" })).await;
    assert_eq!(
        (world.fate("evt_1").await.as_str(), partner.posts()),
        ("applied", 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_look_up_settles_one_that_did_run() {
    let (mut world, partner) = set_up(&looked_up("refunds.0.id")).await;
    world.stripe(&ask("evt_1")).await;
    already_refunded(&partner);
    restored(&mut world, "first");
    resume(&world).await;
    assert_eq!(
        (world.fate("evt_1").await.as_str(), partner.posts()),
        ("applied", 0)
    );
}

#[tokio::test(start_paused = true)]
async fn an_event_that_comes_after_the_resume_runs_as_usual_until_another_restore() {
    let (mut world, partner) = set_up(BLIND).await;
    restored(&mut world, "first");
    resume(&world).await;
    assert_eq!(world.settle(&ask("evt_1")).await, "applied");
    restored(&mut world, "first");
    assert_eq!(world.settle(&asking("evt_2", "re_2", 5)).await, "applied");
    restored(&mut world, "second");
    assert_eq!(world.settle(&asking("evt_3", "re_3", 5)).await, "paused");
    assert_eq!(partner.posts(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_reconciliation_recovers_is_in_doubt_for_a_week_after_the_resume() {
    for (wait, state, posts) in [(Span::days(6), "unknown", 0), (Span::days(8), "done", 1)] {
        let mut world = World::new(&(refunding(BLIND) + "api_key = { env = 'SECRET' }")).await;
        restored(&mut world, "first");
        world.api("POST", "/v1/resume", json!({})).await;
        tokio::time::sleep(wait.duration()).await;
        let mut missed = ask("evt_1");
        missed["created"] = (world.now() - Span::mins(30)).secs().into();
        let listed = json!({ "data": [missed], "has_more": false }).to_string();
        world.destination.behave(move |_| answer(200, &listed));

        let target = "/v1/endpoints/globex/stripe/reconcile";
        let report = world
            .api("POST", target, json!({ "trust_key": true }))
            .await;
        assert_eq!(report["items"][0]["comparison"]["recovered"], 1, "{report}");
        let partner = Partner::of(&world);
        world.run_for(Span::mins(30)).await;

        let row = world.row_of("globex", "stripe", "evt_1").await.unwrap();
        assert_eq!(row.progress.state.to_string(), state);
        assert_eq!(partner.posts(), posts);
    }
}
