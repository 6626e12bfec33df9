//! From a delete request until the object exists again, against a client that only watches and
//! re-creates a stored copy. The two take turns, so that both meet the same noise.

use std::{collections::HashMap, sync::mpsc, time::Instant};

use futures::{AsyncBufReadExt, TryStreamExt};

use crate::*;

const KINDS: [&str; 3] = ["Deployment", "Service", "ConfigMap"];
const COPIES: usize = 10;

/// Reports each creation of a `kind`, and is the bare client for `copies`.
async fn watch(
    kind: &'static str,
    namespace: String,
    copies: HashMap<String, Value>,
    created: mpsc::Sender<(&'static str, String, Instant)>,
) {
    let collection = api::path(kind, &namespace, "");
    let version =
        api::send("GET", &format!("{collection}?limit=1"), "json", &Value::Null).await.unwrap()["metadata"]["resourceVersion"].clone();
    let request =
        ::http::Request::get(format!("{collection}?watch=true&timeoutSeconds=3000&resourceVersion={}", version.as_str().unwrap()))
            .body(Vec::new())
            .unwrap();
    let mut lines = std::pin::pin!(api::CLIENT.request_stream(request).await.unwrap().lines());
    let _ = created.send((kind, String::new(), Instant::now()));
    while let Ok(Some(line)) = lines.try_next().await {
        if line.starts_with("{\"type\":\"MODIFIED\"") {
            continue;
        }
        let event: Value = serde_json::from_str(&line).unwrap();
        let name = api::name(&event["object"]);
        match copies.get(name).filter(|_| event["type"] == "DELETED").cloned() {
            Some(copy) => {
                let collection = collection.clone();
                // A Service's address is released just after its deletion event.
                tokio::spawn(
                    async move { while api::send("POST", &collection, "json", &copy).await.is_err_and(|(code, _)| code != 409) {} },
                );
            }
            None if event["type"] == "ADDED" => drop(created.send((kind, name.into(), Instant::now()))),
            None => {}
        }
    }
}

pub fn run(table: &mut Table, divisor: usize) {
    let (bench, count) = (Bench::new(&format!("heal{divisor}")), 500 / divisor);
    let target = |limit| (divisor == 1).then_some(limit);
    create_all(&bench.gateways(0..count));
    bench.wait_idle();
    let (created, creations) = mpsc::channel();
    let watches = KINDS.map(|kind| {
        let original = bench.gateway("g0").object(kind);
        let store = |index| {
            let stored = api::try_apply("bench", &copy_of(&original, &bench.ns, &format!("copy{index}"))).unwrap();
            (
                api::name(&stored).to_owned(),
                merged(stored, json!({ "metadata": { "uid": null, "resourceVersion": null, "managedFields": null } })),
            )
        };
        let task = api::RUNTIME.spawn(watch(kind, bench.ns.clone(), (0..COPIES).map(store).collect(), created.clone()));
        creations.recv().unwrap();
        task
    });
    let time = |kind: &str, name: &str| {
        // Lets the follow-up work of the last sample end, so that it is charged to neither side.
        std::thread::sleep(Duration::from_millis(120));
        let started = Instant::now();
        bench.delete(kind, name);
        let mut events = std::iter::from_fn(|| creations.recv_timeout(Duration::from_secs(120)).ok());
        milliseconds(events.find(|(created, other, _)| *created == kind && other == name).expect("a heal").2 - started)
    };
    let sample = |index: usize| {
        [
            time(KINDS[index % 3], &bench.gateway(&format!("g{}", index % count)).proxy),
            time(KINDS[index % 3], &format!("copy{}", index % COPIES)),
        ]
    };
    let mut report = |workload: String, samples: &[[f64; 2]], share, limit| {
        let [ours, bare] = [0, 1].map(|side| percentile(&samples.iter().map(|pair| pair[side]).collect::<Vec<_>>(), share));
        table.add(workload, ours / bare, "x", limit, format!("{ours:.1} against {bare:.1} ms; {} samples", samples.len()));
    };

    let samples: Vec<_> = (0..200 / divisor.min(4)).map(sample).collect();
    report(format!("Heal among {count} Gateways, median"), &samples, 0.5, target(3.0));
    report(format!("Heal among {count} Gateways, p99"), &samples, 0.99, target(5.0));
    for (offset, kind) in KINDS.iter().enumerate().filter(|_| divisor == 1) {
        report(format!("{kind}s alone, median"), &samples.iter().copied().skip(offset).step_by(3).collect::<Vec<_>>(), 0.5, None);
    }

    let (more, last) = (bench.gateways(count..2 * count), bench.gateway(&format!("g{}", 2 * count - 1)));
    let creating = std::thread::spawn(move || create_all(&more));
    let samples: Vec<_> = (200..).take_while(|_| last.object("Service").is_null()).map(sample).collect();
    creating.join().unwrap();
    report(format!("Heal while {count} more are provisioned, p99"), &samples, 0.99, target(5.0));
    watches.iter().for_each(|watch| watch.abort());
    bench.wait_idle();
}
