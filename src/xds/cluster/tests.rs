use std::fs;

use serde_json::json;

use crate::{
    api::Kind,
    harness::{Harness, Tunnel, pool::Pool},
};

#[test]
fn idle_websockets_hold_up_no_request() {
    const ENVOYS_DEFAULT: usize = 1024;
    let limits = fs::read_to_string("/proc/self/limits").unwrap_or_default();
    let files = limits.lines().find_map(|line| {
        let mut numbers = line.strip_prefix("Max open files")?.split_whitespace();
        numbers.next()?.parse::<usize>().ok()
    });
    if files.is_none_or(|files| files < 4 * ENVOYS_DEFAULT) {
        eprintln!("skipped: this process may open too few files");
        return;
    }
    let Some(pool) = Pool::start(&[], 1) else {
        return;
    };
    let open = |_| Tunnel::open(pool.live.address(80), "/app");
    let _held: Vec<_> = (0..ENVOYS_DEFAULT).map(open).collect();
    assert_eq!(pool.live.get("http://a.test/app").status, 200);
}

#[test]
fn a_cluster_keeps_its_name_unless_a_setting_applies_to_it() {
    let names = |spec| {
        let envoy = Harness::with_policy(Kind::BackendTrafficPolicy, spec).envoy();
        envoy
            .clusters
            .into_iter()
            .map(|cluster| cluster.name)
            .collect::<Vec<_>>()
    };
    let nothing =
        json!({ "http2": {}, "healthCheck": {}, "connection": {}, "useClientProtocol": false });
    assert_eq!(names(nothing), ["ns/app/80"]);
    // The TCP route's stays.
    let for_http = names(json!({ "useClientProtocol": true }));
    assert_eq!((for_http.len(), &*for_http[0]), (2, "ns/app/80"));
}
