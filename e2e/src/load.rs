//! Continuous load: new connections, kept-alive ones, HTTP/2, and always a slow request in flight.

use std::{
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle, ThreadId},
    time::{Duration, Instant},
};

use hyper::body::Bytes;

use crate::http::{self, Connection};

/// What "under load" means, in requests a second.
const LEAST_RATE: f64 = 500.0;

/// Each client sends on this schedule, and catches up when it has been held back. 44 of them make
/// 580 a second.
const INTERVAL: Duration = Duration::from_millis(75);

/// The echo server's cheapest answer.
const QUICK: &str = "/health";

/// The thread of each load that is running.
static RUNNING: Mutex<Vec<ThreadId>> = Mutex::new(Vec::new());
static ENDED: Condvar = Condvar::new();

/// With more than one load for each core, each would send too little. A test's second load never
/// waits.
fn wait_for_turn() {
    let (test, limit) = (
        thread::current().id(),
        thread::available_parallelism().map_or(1, usize::from),
    );
    let must_wait =
        |running: &mut Vec<ThreadId>| running.len() >= limit && !running.contains(&test);
    ENDED
        .wait_while(RUNNING.lock().unwrap(), must_wait)
        .unwrap()
        .push(test);
}

type Outcome = Result<u16, String>;

/// A request header's name and value.
pub type Header = (&'static str, &'static str);

pub struct Load {
    started: Instant,
    stop: Arc<AtomicBool>,
    clients: Vec<JoinHandle<(usize, Vec<String>)>>,
}

impl Load {
    pub fn start(address: &str) -> Self {
        Self::with_header(address, None)
    }

    /// Every request has `header`.
    pub fn with_header(address: &str, header: Option<Header>) -> Self {
        let line = header.map(|(name, value)| format!("{name}: {value}"));
        wait_for_turn();
        // Attempts from before the proxy was up leave entries that, for two minutes, swallow any
        // connection which draws the same source port.
        if std::env::var_os("E2E_AUDIT_LOG").is_some() {
            crate::try_run(
                "conntrack",
                &[
                    "--delete", "--dst", address, "--proto", "tcp", "--state", "SYN_SENT",
                ],
                "",
            );
        }
        let mut load = Self {
            started: Instant::now(),
            stop: Arc::default(),
            clients: Vec::new(),
        };
        for (name, path) in [
            ("new", "/"),
            ("new", QUICK),
            ("new", QUICK),
            ("new", QUICK),
            ("slow", "/?delay=2s"),
            ("slow", "/?delay=3s"),
        ] {
            let line = line.clone();
            load.spawn(name, address, move |address| {
                Some(http::get(address, 80, path, line.as_deref().as_slice()))
                    .map(|response| {
                        if response.status == 0 {
                            Err(response.body)
                        } else {
                            Ok(response.status)
                        }
                    })
                    .unwrap()
            });
        }
        for _ in 0..28 {
            let (mut kept, line) = (None, line.clone());
            load.spawn("kept alive", address, move |address| {
                let mut connection = kept
                    .take()
                    .map_or_else(|| Connection::open(address, 80), Ok)
                    .map_err(|error| error.to_string())?;
                let response = connection
                    .get(QUICK, line.as_deref().as_slice())
                    .map_err(|error| error.to_string())?;
                kept = (!response.headers.contains("connection: close")).then_some(connection);
                Ok(response.status)
            });
        }
        for _ in 0..12 {
            // A runtime of its own: one thread for all would not get its share of a busy machine.
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap();
            let mut sender = None;
            load.spawn("HTTP/2", address, move |address| {
                let request = async {
                    tokio::time::timeout(
                        Duration::from_secs(20),
                        http2(&mut sender, address, header),
                    )
                    .await
                };
                runtime
                    .block_on(request)
                    .map_err(|_| "timed out".to_owned())?
                    .map_err(|error| error.to_string())
            });
        }
        load
    }

    /// Adds a client that sends this request for as long as the load runs. Any answer that is not
    /// as `wanted` is a failure.
    pub fn watch(
        &mut self,
        name: &'static str,
        request: impl Fn() -> http::Response + Send + 'static,
        wanted: impl Fn(&http::Response) -> bool + Send + 'static,
    ) {
        self.spawn(name, "", move |_| match request() {
            response if wanted(&response) => Ok(200),
            response => Err(format!("{response:?}")),
        });
    }

    fn spawn(
        &mut self,
        name: &'static str,
        address: &str,
        mut request: impl FnMut(&str) -> Outcome + Send + 'static,
    ) {
        let (stop, address) = (self.stop.clone(), address.to_owned());
        self.clients.push(thread::spawn(move || {
            let (mut sent, mut failures, mut next) = (0, Vec::new(), Instant::now());
            while sent == 0 || !stop.load(Ordering::Relaxed) {
                sent += 1;
                match request(&address) {
                    Ok(200) => {}
                    other => failures.push(format!("{name} request {sent}: {other:?}")),
                }
                next += INTERVAL;
                thread::sleep(next.saturating_duration_since(Instant::now()));
            }
            (sent, failures)
        }));
    }

    /// The number of requests, and the failures.
    pub fn finish(mut self) -> (usize, Vec<String>) {
        self.stop.store(true, Ordering::Relaxed);
        let elapsed = self.started.elapsed();
        let results: Vec<_> = self
            .clients
            .drain(..)
            .map(|client| client.join().unwrap())
            .collect();
        let (sent, failures) = (
            results.iter().map(|(sent, _)| sent).sum(),
            results
                .into_iter()
                .flat_map(|(_, failures)| failures)
                .collect::<Vec<_>>(),
        );
        println!(
            "{}: {} of {sent} requests failed in {elapsed:.1?}",
            thread::current().name().unwrap_or_default(),
            failures.len()
        );
        (sent, failures)
    }

    #[track_caller]
    pub fn assert_no_failure(self) {
        // A test that only just started the load would measure the first connections.
        crate::wait_until("a few seconds of load", || {
            self.started.elapsed() > Duration::from_secs(3)
        });
        let seconds = self.started.elapsed().as_secs_f64();
        let (sent, failures) = self.finish();
        assert!(
            failures.is_empty(),
            "{} of {sent} requests failed: {:#?}",
            failures.len(),
            &failures[..failures.len().min(10)]
        );
        assert!(
            sent as f64 / seconds >= LEAST_RATE,
            "{sent} requests in {seconds:.1} s are too few to show anything"
        );
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let mut running = RUNNING.lock().unwrap();
        if let Some(own) = running
            .iter()
            .position(|test| *test == thread::current().id())
        {
            running.swap_remove(own);
        }
        ENDED.notify_all();
    }
}

/// Reconnects only after an orderly GOAWAY, as any client does. A connection that just ends is a
/// failure.
async fn http2(
    kept: &mut Option<h2::client::SendRequest<Bytes>>,
    address: &str,
    header: Option<Header>,
) -> Result<u16, Box<dyn std::error::Error>> {
    loop {
        let sender = if let Some(sender) = kept.take() {
            sender
        } else {
            let socket = tokio::net::TcpStream::connect((address, 80)).await?;
            socket.set_nodelay(true)?;
            let (sender, connection) = h2::client::handshake(socket).await?;
            tokio::spawn(connection);
            sender
        };
        let exchange = async {
            let mut sender = sender.ready().await?;
            let mut request = ::http::Request::get(format!("http://test{QUICK}"));
            if let Some((name, value)) = header {
                request = request.header(name, value);
            }
            let response = sender
                .send_request(request.body(()).unwrap(), true)?
                .0
                .await?;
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
