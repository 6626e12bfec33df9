//! The harness. Each test gets namespaces and a chart installation of its own, so tests share one
//! cluster and run at the same time.

#![allow(
    clippy::needless_pass_by_value,
    reason = "helpers take `json!` values as they are written"
)]
#![allow(clippy::cast_precision_loss, reason = "counts of requests are small")]

pub mod admission;
pub mod ads;
pub mod api;
pub mod backup;
mod controller;
pub mod costly;
pub mod definitions;
pub mod envoy_gateway;
mod gateway;
pub mod http;
pub mod load;
pub mod network;
mod process;
mod wait;
mod world;

pub use gateway::Gateway;
pub use gatewright::model::json::{items, text, uid};
pub use load::Load;
pub use process::{Memory, Process};
pub use serde_json::{Value, json};
pub use wait::{wait_for, wait_until, wait_within};
pub use world::{World, condition, merged};

/// Runs a program and returns its exit code and all that it printed.
pub fn try_run(program: &str, arguments: &[&str], input: &str) -> (i32, String) {
    use std::{io::Write, process::Stdio};
    let mut command = std::process::Command::new(program);
    command
        .args(arguments)
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect(program);
    let _ = child
        .stdin
        .take()
        .expect("a pipe")
        .write_all(input.as_bytes());
    let output = child.wait_with_output().expect(program);
    let errors = if output.status.success() {
        &[][..]
    } else {
        &output.stderr
    };
    (
        output.status.code().unwrap_or(-1),
        String::from_utf8_lossy(&[&output.stdout, errors].concat()).into(),
    )
}

#[track_caller]
pub fn run(program: &str, arguments: &[&str], input: &str) -> String {
    let (code, output) = try_run(program, arguments, input);
    assert_eq!(code, 0, "{program} {arguments:?}: {output}");
    output
}

/// A setting that `e2e/run` exports.
pub fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("{name} is not set; start these tests with `make test`, as docs/testing.md says")
    })
}

/// The oldest supported Envoy image, the default one, and the newest.
pub fn envoy_images() -> Vec<String> {
    setting("E2E_ENVOY_VERSIONS")
        .split(' ')
        .map(|version| format!("localhost/envoy:{version}"))
        .collect()
}

/// A TLS Secret's body.
pub fn certificate(hostname: &str) -> Value {
    // QUIC takes no larger curve.
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let params = rcgen::CertificateParams::new([hostname.to_owned()]).unwrap();
    let chain = params.self_signed(&key).unwrap().pem();
    json!({ "type": "kubernetes.io/tls", "stringData": { "tls.crt": chain, "tls.key": key.serialize_pem() } })
}
