//! Continuous load: new connections, a kept-alive one, HTTP/2, and always a slow request in flight.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use hyper::body::Bytes;

use crate::{
    api::RUNTIME,
    http::{self, Connection},
};

const PAUSE: Duration = Duration::from_millis(50);

type Outcome = Result<u16, String>;

pub struct Load {
    stop: Arc<AtomicBool>,
    clients: Vec<JoinHandle<(usize, Vec<String>)>>,
}

impl Load {
    pub fn start(address: &str) -> Self {
        // Attempts from before the proxy was up leave entries that, for two minutes, swallow any
        // connection which draws the same source port.
        if std::env::var_os("E2E_AUDIT_LOG").is_some() {
            crate::try_run("conntrack", &["--delete", "--dst", address, "--proto", "tcp", "--state", "SYN_SENT"], "");
        }
        let mut load = Self { stop: Arc::default(), clients: Vec::new() };
        for (name, path) in [("new", "/"), ("slow", "/?delay=2s"), ("slow", "/?delay=3s")] {
            load.spawn(name, address, move |address| {
                Some(http::get(address, 80, path, &[]))
                    .map(|response| if response.status == 0 { Err(response.body) } else { Ok(response.status) })
                    .unwrap()
            });
        }
        let mut kept = None;
        load.spawn("kept alive", address, move |address| {
            let mut connection = kept.take().map_or_else(|| Connection::open(address, 80), Ok).map_err(|error| error.to_string())?;
            let response = connection.get("/", &[]).map_err(|error| error.to_string())?;
            kept = (!response.headers.contains("connection: close")).then_some(connection);
            Ok(response.status)
        });
        let mut sender = None;
        load.spawn("HTTP/2", address, move |address| {
            let request = async { tokio::time::timeout(Duration::from_secs(20), http2(&mut sender, address)).await };
            RUNTIME.handle().block_on(request).map_err(|_| "timed out".to_owned())?.map_err(|error| error.to_string())
        });
        load
    }

    fn spawn(&mut self, name: &'static str, address: &str, mut request: impl FnMut(&str) -> Outcome + Send + 'static) {
        let (stop, address) = (self.stop.clone(), address.to_owned());
        self.clients.push(thread::spawn(move || {
            let (mut sent, mut failures) = (0, Vec::new());
            while sent == 0 || !stop.load(Ordering::Relaxed) {
                sent += 1;
                match request(&address) {
                    Ok(200) => {}
                    other => failures.push(format!("{name} request {sent}: {other:?}")),
                }
                thread::sleep(PAUSE);
            }
            (sent, failures)
        }));
    }

    /// The number of requests, and the failures.
    pub fn finish(mut self) -> (usize, Vec<String>) {
        self.stop.store(true, Ordering::Relaxed);
        let results: Vec<_> = self.clients.drain(..).map(|client| client.join().unwrap()).collect();
        let (sent, failures) =
            (results.iter().map(|(sent, _)| sent).sum(), results.into_iter().flat_map(|(_, failures)| failures).collect::<Vec<_>>());
        println!("{}: {} of {sent} requests failed", thread::current().name().unwrap_or_default(), failures.len());
        (sent, failures)
    }

    #[track_caller]
    pub fn assert_no_failure(self) {
        let (sent, failures) = self.finish();
        assert!(failures.is_empty(), "{} of {sent} requests failed: {:#?}", failures.len(), &failures[..failures.len().min(10)]);
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

/// Reconnects only after an orderly GOAWAY, as any client does. A connection that just ends is a failure.
async fn http2(kept: &mut Option<h2::client::SendRequest<Bytes>>, address: &str) -> Result<u16, Box<dyn std::error::Error>> {
    loop {
        let sender = match kept.take() {
            Some(sender) => sender,
            None => {
                let (sender, connection) = h2::client::handshake(tokio::net::TcpStream::connect((address, 80)).await?).await?;
                tokio::spawn(connection);
                sender
            }
        };
        let exchange = async {
            let mut sender = sender.ready().await?;
            let response = sender.send_request(::http::Request::get("http://test/").body(()).unwrap(), true)?.0.await?;
            let (head, mut body) = response.into_parts();
            while let Some(chunk) = body.data().await {
                body.flow_control().release_capacity(chunk?.len())?;
            }
            *kept = Some(sender);
            Ok::<_, h2::Error>(head.status.as_u16())
        };
        match exchange.await {
            Err(error) if error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR) => {}
            result => return Ok(result?),
        }
    }
}
