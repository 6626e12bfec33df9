//! Has each real Envoy judge thousands of candidates in one run.
//!
//! Validation stops at the first mistake. A running Envoy takes or rejects each listener of a file
//! on its own, so each candidate gets a listener, which binds no port.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use envoy_types::pb::envoy::{
    config::listener::v3::{FilterChain, Listener},
    service::discovery::v3::DiscoveryResponse,
};
use serde_json::json;

use super::validation::BINARIES;
use crate::envoy::{address, any, encode, flag, socket_address};

const TAKEN: &str = "lds: add/update listener '";
const DONE: &str = "all dependencies initialized";

/// Says so if there is none.
pub fn has_envoys() -> bool {
    let is_set = env::var_os(BINARIES).is_some();
    if !is_set {
        eprintln!("skipped: {BINARIES} is not set, so there is no Envoy to compare with");
    }
    is_set
}

/// For each candidate, whether every Envoy takes it.
pub fn taken_by_all(candidates: impl IntoIterator<Item = FilterChain>) -> Vec<bool> {
    let resources: Vec<_> = (1..)
        .zip(candidates)
        .map(|(number, chain)| any(&listener(number, chain)))
        .collect();
    let mut verdicts = vec![true; resources.len()];
    let file = env::temp_dir().join(format!("gatewright-{:x}.pb", fastrand::u128(..)));
    let response = DiscoveryResponse {
        resources,
        ..Default::default()
    };
    fs::write(&file, encode(&response)).unwrap();
    for binary in env::split_paths(&env::var_os(BINARIES).unwrap()) {
        let log = run(&binary, &file);
        let mut is_taken = vec![false; verdicts.len()];
        for number in log.iter().filter_map(|line| line.strip_prefix(TAKEN)) {
            is_taken[number.trim_end_matches('\'').parse::<usize>().unwrap() - 1] = true;
        }
        for (verdict, is_taken) in verdicts.iter_mut().zip(is_taken) {
            *verdict &= is_taken;
        }
    }
    fs::remove_file(file).unwrap();
    verdicts
}

/// Fails on any candidate that we and Envoy judge differently, or if either verdict is rare.
pub fn assert_agreement(names: &[String], ours: &[bool], envoys: &[bool]) {
    let disagreements: Vec<_> = (0..names.len())
        .filter(|index| ours[*index] != envoys[*index])
        .map(|index| {
            let who = if ours[index] {
                "we pass"
            } else {
                "Envoy takes"
            };
            format!("only {who} {}", names[index])
        })
        .collect();
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    let passed = ours.iter().filter(|passes| **passes).count();
    let tally = format!("{passed} of {} pass", names.len());
    eprintln!("{tally}");
    assert!(
        passed.min(names.len() - passed) * 10 > names.len(),
        "{tally}"
    );
}

fn listener(number: u16, chain: FilterChain) -> Listener {
    Listener {
        name: number.to_string(),
        stat_prefix: "candidate".into(),
        address: Some(address(socket_address("127.0.0.1", number))),
        bind_to_port: flag(false),
        filter_chains: vec![chain],
        ..Default::default()
    }
}

/// Envoy's log, up to the line that says that it has read the listeners.
fn run(binary: &Path, listeners: &Path) -> Vec<String> {
    let bootstrap = json!({
        "node": { "id": "test", "cluster": "test" },
        "dynamic_resources": { "lds_config": { "path_config_source": { "path": listeners } } },
        // As in a proxy's own bootstrap.
        "layered_runtime": { "layers": [{ "name": "test", "static_layer": {
            "re2.max_program_size.error_level": u32::MAX,
        }}]},
    });
    let mut envoy = Command::new(binary)
        .args(["--disable-hot-restart", "--concurrency", "1"])
        .args(["--log-format", "%v", "--config-yaml"])
        .arg(bootstrap.to_string())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = Vec::new();
    let is_done = BufReader::new(envoy.stderr.take().unwrap())
        .split(b'\n')
        .map_while(Result::ok)
        .any(|line| {
            log.push(String::from_utf8_lossy(&line).into_owned());
            line.starts_with(DONE.as_bytes())
        });
    envoy.kill().unwrap();
    envoy.wait().unwrap();
    let last_lines = log[log.len().saturating_sub(30)..].join("\n");
    assert!(is_done, "{} stopped: {last_lines}", binary.display());
    log
}
