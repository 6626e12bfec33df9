//! A small HTTP/1.1 client that hides nothing: no retries, no pooling, no path cleaning.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use serde_json::Value;

const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Default)]
pub struct Response {
    /// 0 if there was no answer; `body` then says why.
    pub status: u16,
    /// In lower case.
    pub headers: String,
    pub body: String,
}

impl Response {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

pub struct Connection(pub BufReader<TcpStream>);

impl Connection {
    pub fn open(host: &str, port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(
            &SocketAddr::new(host.parse().map_err(io::Error::other)?, port),
            Duration::from_secs(3),
        )?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(stream)))
    }

    /// `target` is a path, or a host and a path.
    pub fn get(&mut self, target: &str, headers: &[&str]) -> io::Result<Response> {
        let (host, path) = target.split_at(target.find('/').unwrap_or(0));
        let extra: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
        let host = if host.is_empty() { "test" } else { host };
        self.0
            .get_mut()
            .write_all(format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n{extra}\r\n").as_bytes())?;
        let status = self
            .line()?
            .split(' ')
            .nth(1)
            .and_then(|status| status.parse().ok())
            .ok_or(io::ErrorKind::InvalidData)?;
        let mut response = Response {
            status,
            ..Response::default()
        };
        while !response.headers.ends_with("\r\n\r\n") {
            response.headers += &self.line()?.to_lowercase();
        }
        // By length, since Envoy lingers for a second after `Connection: close`.
        if response.headers.contains("transfer-encoding: chunked") {
            loop {
                let length =
                    usize::from_str_radix(self.line()?.trim(), 16).map_err(io::Error::other)?;
                response.body += &self.take(length)?;
                self.line()?;
                if length == 0 {
                    break;
                }
            }
        } else if let Some(length) = response
            .headers
            .lines()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
        {
            response.body = self.take(length)?;
        }
        Ok(response)
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        if self.0.read_line(&mut line)? == 0 {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(line)
        }
    }

    fn take(&mut self, length: usize) -> io::Result<String> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}

pub fn get(host: &str, port: u16, target: &str, headers: &[&str]) -> Response {
    let response =
        Connection::open(host, port).and_then(|mut connection| connection.get(target, headers));
    response.unwrap_or_else(|error| Response {
        body: error.to_string(),
        ..Response::default()
    })
}
