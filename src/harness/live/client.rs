//! Clients of a live Envoy.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    process::Command,
};

use serde_json::Value;

use crate::json::items;

#[derive(Debug)]
pub struct Answer {
    /// 0 if no response came.
    pub status: u16,
    /// A list of values for each lower-case name.
    headers: Value,
    pub body: Vec<u8>,
}

impl Answer {
    /// The first value, or nothing.
    pub fn header(&self, name: &str) -> &str {
        self.headers[name][0].as_str().unwrap_or_default()
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        items(&self.headers[name]).iter().filter_map(Value::as_str)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// What an [`Echo`](super::Echo) saw. Null if the answer is not its.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

/// Connects to `address`, whatever the URL says.
pub fn curl(address: SocketAddr, url: &str, arguments: &[&str]) -> Answer {
    let output = Command::new("curl")
        .args(["--disable", "--silent", "--insecure", "--path-as-is"])
        .args(["--globoff", "--noproxy", "*", "--max-time", "60"])
        .args(["--connect-to", &format!("::{address}")])
        .args(["--write-out", "%{stderr}%{http_code} %{header_json}"])
        .args(arguments)
        .arg(url)
        .output()
        .unwrap();
    let summary = String::from_utf8_lossy(&output.stderr);
    let (status, headers) = summary.split_once(' ').expect(&summary);
    Answer {
        status: status.parse().expect(&summary),
        headers: serde_json::from_str(headers).unwrap_or_default(),
        body: output.stdout,
    }
}

/// An upgraded connection to an [`Echo`](super::Echo).
pub struct Tunnel(BufReader<TcpStream>);

impl Tunnel {
    pub fn open(address: SocketAddr, path: &str) -> Self {
        Self::upgrade(address, path, "websocket").unwrap()
    }

    pub fn with_header(address: SocketAddr, path: &str, header: &str) -> Self {
        Self::ask(address, path, &format!("Upgrade: websocket\r\n{header}")).unwrap()
    }

    /// The error is the response's first line.
    pub fn upgrade(address: SocketAddr, path: &str, protocol: &str) -> Result<Self, String> {
        Self::ask(address, path, &format!("Upgrade: {protocol}"))
    }

    fn ask(address: SocketAddr, path: &str, headers: &str) -> Result<Self, String> {
        let mut stream = BufReader::new(TcpStream::connect(address).unwrap());
        let request = format!(
            "GET {path} HTTP/1.1\r\nHost: a.test\r\nConnection: upgrade\r\n{headers}\r\n\r\n"
        );
        stream.get_mut().write_all(request.as_bytes()).unwrap();
        let lines = stream.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        match head.into_iter().next().unwrap_or_default() {
            line if line.starts_with("HTTP/1.1 101") => Ok(Self(stream)),
            line => Err(line),
        }
    }

    /// Whether a byte still comes back.
    pub fn is_open(&mut self) -> bool {
        self.0.get_mut().write_all(b"?").is_ok() && self.0.read_exact(&mut [0]).is_ok()
    }
}
