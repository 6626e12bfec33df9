//! What the controller does for a Wasm module: it downloads it, checks it, and serves it to proxies.
//! What extensions do to traffic is among the tests that need no cluster.

#[path = "../../../src/harness/extensions/wasm.rs"]
mod wasm;

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use gatewright::model::json::digest;
use gatewright_e2e::*;

use crate::*;

const KIND: &str = "EnvoyExtensionPolicy";

/// Serves `module` on the node's address while `is_up`. Returns its URL.
fn serve(node: &str, module: Vec<u8>, is_up: Arc<AtomicBool>) -> String {
    let listener = TcpListener::bind((node, 0)).unwrap();
    let url = format!("http://{}/module.wasm", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let connections = listener.incoming().flatten();
        for mut connection in connections.filter(|_| is_up.load(Ordering::Relaxed)) {
            let mut lines = BufReader::new(&connection).lines().map_while(Result::ok);
            lines.find(String::is_empty);
            let head = format!(
                "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n",
                module.len()
            );
            let _ = connection.write_all(&[head.as_bytes(), &module].concat());
        }
    });
    url
}

#[test]
fn own_cluster_a_module_is_checked_and_reaches_a_new_pod_while_its_server_is_down() {
    let world = World::with("wasm", |_| json!({ "replicas": 2 }));
    let gateway = world.serving(json!({}));
    let module = wasm::wasm_module("x-module");
    let sha256 = digest(&module, 64);
    let is_up = Arc::new(AtomicBool::new(true));
    let node = world.leader()["status"]["hostIP"].take();
    let url = serve(node.as_str().unwrap(), module, is_up.clone());
    for (name, sha256) in [("right", sha256), ("wrong", "0".repeat(64))] {
        let code = json!({ "type": "HTTP", "http": { "url": url, "sha256": sha256 } });
        let spec = json!({ "targetRefs": [target("HTTPRoute", name)], "wasm": [{ "code": code, "config": 7 }] });
        world.apply(KIND, name, json!({ "spec": spec }));
        gateway.route(name, json!({ "hostnames": [format!("{name}.test")] }));
    }
    let wait_for_module = || {
        wait_until("the module's header", || {
            let answer = gateway.request("right.test/");
            answer.status == 200 && answer.json()["headers"]["X-Module"] == json!(["7"])
        });
    };
    wait_for_module();
    gateway.wait_entry(KIND, "right", "Accepted", "Accepted");
    wait_until("the wrong digest to be named", || {
        let message = gateway.wait_entry(KIND, "wrong", "Accepted", "Invalid");
        message.contains("spec.wasm[0]") && message.contains("its sha256 is")
    });
    gateway.wait_status("wrong.test/", 500);
    assert_eq!(gateway.request("/").status, 200);

    is_up.store(false, Ordering::Relaxed);
    let old = gateway.all("Pod").remove(0);
    world.delete("Pod", api::name(&old));
    gateway.wait_pods(1, |pod| api::name(pod) != api::name(&old));
    wait_for_module();
}
