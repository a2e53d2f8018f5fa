//! Metrics in CloudWatch's embedded metric format: JSON lines on standard output, which cost no call.
//!
//! The format repeats its definitions in every line, and those would be most of the bytes that an event logs. So where
//! the stack has metric filters to hold the definitions, an ordinary event's line has its values alone.

use std::{collections::BTreeMap, io::Write, sync::Mutex};

use serde_json::{Value, json};
use signfor_model::{
    Time, locked,
    telemetry::{Labels, Metric, MetricKind, Metrics},
};

/// The format's limit on the values of one metric in one line.
const MOST_VALUES: usize = 100;

type Recorded = BTreeMap<Metric, Vec<f64>>;

pub struct Emf {
    stack: String,
    is_essential: bool,
    has_filters: bool,
    pending: Mutex<BTreeMap<Labels, Recorded>>,
}

impl Metrics for Emf {
    fn keep(&self, metric: Metric, value: f64, labels: Labels) {
        if self.is_essential && !metric.is_essential(value) {
            return;
        }
        let mut pending = locked(&self.pending);
        let values = pending
            .entry(labels)
            .or_default()
            .entry(metric)
            .or_default();
        let has_room = values.len() < MOST_VALUES;
        match values.last_mut() {
            // `Failures` stays a 0 or 1 for each attempt, so that its average is the failure rate.
            Some(sum)
                if metric.kind() == MetricKind::Counter
                    && (metric != Metric::Failures || !has_room) =>
            {
                *sum += value
            }
            _ if has_room => values.push(value),
            _ => {}
        }
    }
}

impl Emf {
    pub fn new(stack: impl Into<String>) -> Self {
        Self {
            stack: stack.into(),
            is_essential: false,
            has_filters: false,
            pending: Mutex::default(),
        }
    }

    /// Publishes only what an alarm needs.
    pub fn essential(self) -> Self {
        Self {
            is_essential: true,
            ..self
        }
    }

    /// For a function whose log group has the template's metric filters.
    pub fn with_filters(self) -> Self {
        Self {
            has_filters: true,
            ..self
        }
    }

    /// Takes what was recorded, as one document for each set of labels.
    pub fn documents(&self, now: Time) -> Vec<Value> {
        let pending = std::mem::take(&mut *locked(&self.pending));
        pending
            .into_iter()
            .map(|(labels, metrics)| {
                let short = self.has_filters.then(|| for_filters(&metrics)).flatten();
                self.labelled(short.unwrap_or_else(|| embedded(metrics, now)), &labels)
            })
            .collect()
    }

    pub fn flush(&self, now: Time) {
        let lines: String = self
            .documents(now)
            .iter()
            .map(|document| format!("{document}\n"))
            .collect();
        // There is nowhere to report that standard output is closed.
        let _ = std::io::stdout().write_all(lines.as_bytes());
    }

    fn labelled(&self, mut document: Value, labels: &Labels) -> Value {
        document["Stack"] = self.stack.as_str().into();
        if let Some(source) = &labels.source {
            document["Source"] = source.as_str().into();
        }
        if let Some(status) = labels.status {
            document["Status"] = status.into();
        }
        document
    }
}

/// The line for one event stored, or for one attempt that did not fail. The filters supply the three counts.
fn for_filters(metrics: &Recorded) -> Option<Value> {
    use Metric::*;
    let single: Option<Vec<(Metric, f64)>> = metrics
        .iter()
        .map(|(metric, values)| match values[..] {
            [only] => Some((*metric, only)),
            _ => None,
        })
        .collect();
    match single?[..] {
        [
            (Received, 1.0),
            (HandlerLatency, handler),
            (InsertLatency, insert),
        ] => Some(json!({ "ms": handler, "insert_ms": insert })),
        [
            (Processed, 1.0),
            (Failures, 0.0),
            (ProcessingSeconds, seconds),
        ] => Some(json!({ "seconds": seconds })),
        _ => None,
    }
}

/// Every metric is kept per stack. Each further set of dimensions is billed, so only two metrics have one.
fn embedded(metrics: Recorded, now: Time) -> Value {
    let definition = |metric: &Metric| match metric.kind() {
        MetricKind::Milliseconds => {
            json!({ "Name": <&str>::from(metric), "Unit": "Milliseconds" })
        }
        MetricKind::Seconds => json!({ "Name": <&str>::from(metric), "Unit": "Seconds" }),
        MetricKind::Counter | MetricKind::Gauge => json!({ "Name": <&str>::from(metric) }),
    };
    let directive = |dimensions: &[&str], metrics: Vec<Value>| json!({ "Namespace": "signfor", "Dimensions": [dimensions], "Metrics": metrics });
    let mut directives = vec![directive(
        &["Stack"],
        metrics.keys().map(definition).collect(),
    )];
    for (metric, dimensions) in [
        (Metric::Received, &["Stack", "Source"][..]),
        (Metric::Processed, &["Stack", "Source", "Status"]),
    ] {
        if metrics.contains_key(&metric) {
            directives.push(directive(dimensions, vec![definition(&metric)]));
        }
    }
    let mut document = json!({ "_aws": { "Timestamp": now.0, "CloudWatchMetrics": directives } });
    for (metric, values) in metrics {
        document[<&str>::from(metric)] = if let [only] = values[..] {
            only.into()
        } else {
            values.into()
        };
    }
    document
}
