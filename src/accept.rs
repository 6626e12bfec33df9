//! The accept loop of our servers.

use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

/// A failure most likely means that descriptors have run out, so trying again at once would spin.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// Serves each connection in a task of its own. Never returns.
pub async fn serve_each<F>(listener: TcpListener, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output: Send> + Send + 'static,
{
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                tokio::spawn(serve(socket));
            }
            Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
        }
    }
}
