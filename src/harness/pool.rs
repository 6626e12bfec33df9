//! A live Envoy before several endpoints of Service `app`, for tests of how it talks to them.

use std::{
    fs,
    io::Read,
    net::{SocketAddr, TcpListener},
};

use serde_json::{Deserializer, Value};

use super::{
    live::{Echo, Live},
    objects::Harness,
};
use crate::api::Kind;

pub const OLDEST_ENVOY: &[&str] = &["--proxy-image", "envoy:1.37.0"];

pub struct Pool {
    pub live: Live,
    /// Each is named after its index.
    pub echoes: Vec<Echo>,
}

impl Pool {
    /// `None` if there are no Envoys.
    pub fn start(flags: &[&str], size: usize) -> Option<Self> {
        let mut live = Live::start(Harness::with_flags(flags))?;
        let echoes = (0..size).map(|index| live.echo("app", &index.to_string()));
        let echoes = echoes.collect();
        Some(Self { live, echoes })
    }

    /// Makes `spec` the Gateway's BackendTrafficPolicy.
    pub fn apply(&mut self, spec: Value) {
        self.apply_as(Kind::BackendTrafficPolicy, spec);
    }

    pub fn apply_as(&mut self, kind: Kind, spec: Value) {
        let harness = &mut self.live.harness;
        harness.policy(kind, "policy", (Kind::Gateway, "eg"), spec);
        let accepted = harness.accepted(kind, "policy");
        assert!(accepted.status, "{}", accepted.message);
        self.live.sync();
    }

    /// What the echoes saw of `count` requests, which must all reach one.
    pub fn send(&self, url: &str, count: usize, arguments: &[&str]) -> Vec<Value> {
        let arguments = [arguments, &vec![url; count - 1]].concat();
        let answer = self.live.curl(url, &arguments);
        let seen: Result<Vec<Value>, _> =
            Deserializer::from_slice(&answer.body).into_iter().collect();
        let seen = seen.unwrap_or_default();
        assert_eq!(seen.len(), count, "{}", answer.text());
        seen
    }

    /// How many of `count` requests each echo gets.
    pub fn spread(&self, url: &str, count: usize, arguments: &[&str]) -> Vec<usize> {
        let seen = self.send(url, count, arguments);
        let of_echo = |index: usize| {
            let name = index.to_string();
            seen.iter().filter(|seen| seen["name"] == name).count()
        };
        (0..self.echoes.len()).map(of_echo).collect()
    }

    /// A port beside the echoes', where nothing answers.
    pub fn listen(&self) -> (TcpListener, SocketAddr) {
        let listener = TcpListener::bind((self.live.host, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        (listener, address)
    }

    /// What the listener's next connection starts with, up to and including `end`.
    pub fn overhear(&mut self, listener: &TcpListener, end: &[u8]) -> Vec<u8> {
        listener.set_nonblocking(true).unwrap();
        let mut connection = None;
        self.live.wait_until("a connection", |_| {
            connection = listener.accept().ok();
            connection.is_some()
        });
        let (mut socket, _) = connection.unwrap();
        socket.set_nonblocking(true).unwrap();
        let mut heard = Vec::new();
        self.live.wait_until("the bytes", |_| {
            let mut byte = [0];
            while !heard.ends_with(end) && socket.read_exact(&mut byte).is_ok() {
                heard.extend(byte);
            }
            heard.ends_with(end)
        });
        heard
    }
}

/// Whether the kernel runs a keepalive timer for a connection that has `address` at either end.
pub fn is_kept_alive(address: SocketAddr) -> bool {
    let SocketAddr::V4(address) = address else {
        panic!("live tests use IPv4")
    };
    let host = u32::from_ne_bytes(address.ip().octets());
    let wanted = format!("{host:08X}:{:04X}", address.port());
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    table.lines().any(|line| {
        let columns: Vec<_> = line.split_whitespace().collect();
        columns[1..=2].contains(&&*wanted) && columns[5].starts_with("02:")
    })
}

/// Checks that each spec is refused, with a message that starts as given after `spec.`.
pub fn assert_refused(kind: Kind, cases: &[(Value, &str)]) {
    for (spec, start) in cases {
        let message = Harness::with_policy(kind, spec.clone()).refusal(kind);
        assert!(message.starts_with(&format!("spec.{start}")), "{message}");
    }
}
