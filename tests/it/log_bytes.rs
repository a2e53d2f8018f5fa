//! What ingest and the processor print for each event, which CloudWatch Logs bills by the byte.

use std::{
    io::Write,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use signfor_aws::Emf;
use signfor_model::{
    Time,
    telemetry::{
        Labels, LogFormat,
        Metric::{self, *},
        Metrics, subscriber,
    },
};
use signfor_store::Shards;
use tracing::level_filters::LevelFilter;

use crate::{formats::compare, world::*};

#[derive(Clone, Default)]
struct Printed(Arc<Mutex<Vec<u8>>>);

impl Write for Printed {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn what_an_invocation_prints_is_as_recorded() {
    let printed = Printed::default();
    let writer = printed.clone();
    let logs = subscriber(LevelFilter::INFO, LogFormat::Json, move || writer.clone());
    let _logging = tracing::dispatcher::set_default(&logs);
    let metrics = Arc::new(Emf::new("signfor").with_filters());
    let world = World::empty(0, Shards::DEPLOYED, |ports| {
        ports.metrics = metrics.clone();
        None
    });
    let world = world.await.applied(&forwarding("stripe")).await;
    let row = |case: &str| {
        let mut text = String::from_utf8(std::mem::take(&mut printed.0.lock().unwrap())).unwrap();
        for document in metrics.documents(world.now()) {
            text += &format!("{document}\n");
        }
        format!("{case},{},{}\n", text.lines().count(), text.len())
    };
    world.fate_of(&invoice("warming up")).await;
    row("warming up");

    let mut table = String::from("case,lines,bytes\n");
    world.stripe(&invoice("alone")).await;
    table += &row("ingest");
    world.work().await;
    table += &row("processor of 1");
    for n in 0..10 {
        world.stripe(&invoice(&format!("evt_{n}"))).await;
    }
    row("ingest");
    world.work().await;
    table += &row("processor of 10");
    compare("log-bytes.csv", &table);
}

const STORED: [(Metric, f64); 3] = [
    (InsertLatency, 12.0),
    (Received, 1.0),
    (HandlerLatency, 40.0),
];
const DONE: [(Metric, f64); 3] = [(Processed, 1.0), (ProcessingSeconds, 0.15), (Failures, 0.0)];

fn documents(emf: Emf, status: Option<&'static str>, recorded: &[(Metric, f64)]) -> Vec<Value> {
    for &(metric, value) in recorded {
        let source = Some("stripe".parse().unwrap());
        emf.record(metric, value, Labels { source, status });
    }
    emf.documents(Time(0))
}

#[test]
fn an_ordinary_event_prints_only_what_the_metric_filters_read() {
    let filtered = || Emf::new("shop").with_filters();
    assert_eq!(
        documents(filtered(), None, &STORED),
        [json!({ "Stack": "shop", "Source": "stripe", "ms": 40.0, "insert_ms": 12.0 })]
    );
    assert_eq!(
        documents(filtered(), Some("done"), &DONE),
        [json!({ "Stack": "shop", "Source": "stripe", "Status": "done", "seconds": 0.15 })]
    );
}

#[test]
fn whatever_the_filters_would_miscount_stays_in_the_embedded_format() {
    let cases = [
        [STORED, STORED].concat(),
        [&STORED[..], &[(Received, 1.0)]].concat(),
        [&STORED[..], &[(EnqueueFailures, 1.0)]].concat(),
        vec![
            (InsertLatency, 12.0),
            (Duplicates, 1.0),
            (HandlerLatency, 40.0),
        ],
        [DONE, DONE].concat(),
        [&DONE[..], &[(StaleSkips, 1.0)]].concat(),
        vec![(Processed, 1.0), (ProcessingSeconds, 0.15), (Failures, 1.0)],
        DONE[..2].to_vec(),
        DONE[1..].to_vec(),
    ];
    for recorded in cases {
        let printed = documents(Emf::new("shop").with_filters(), None, &recorded);
        assert!(printed[0]["_aws"].is_object(), "{recorded:?}");
        assert_eq!(printed, documents(Emf::new("shop"), None, &recorded));
    }
}

#[test]
fn without_filters_an_ordinary_event_defines_its_own_metrics() {
    for recorded in [STORED, DONE] {
        let printed = documents(Emf::new("shop"), Some("done"), &recorded);
        assert!(printed[0]["_aws"].is_object(), "{recorded:?}");
    }
}
