//! The accept loop of our servers, and what bounds their connections.

mod alarms;
mod seats;

use std::{io, net::IpAddr, net::SocketAddr, time::Duration};

use tokio::net::{TcpListener, TcpSocket, TcpStream};

pub use self::{
    alarms::Alarms,
    seats::{Hangup, Rules, Seat, Seats},
};

/// A failure most likely means that descriptors have run out, so trying again at once would spin.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

const BACKLOG: u32 = 1024;

/// What the kernel holds for a connection that we do not read counts as the pod's memory. Linux
/// doubles this.
const RECEIVE_BUFFER: u32 = 16 * 1024;

/// A listener, and how much its clients may use.
pub struct Port {
    pub listener: TcpListener,
    pub connections: usize,
    pub request_size: usize,
    pub alarms: Alarms,
}

/// For code that was written against a release, which had no other bound.
impl From<TcpListener> for Port {
    fn from(listener: TcpListener) -> Self {
        Self {
            listener,
            connections: usize::MAX,
            request_size: 64 << 20,
            alarms: Alarms::default(),
        }
    }
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves each connection in a task of its own. Never returns.
pub async fn serve_each<F>(listener: TcpListener, serve: impl Fn(TcpStream, IpAddr) -> F)
where
    F: Future<Output: Send> + Send + 'static,
{
    loop {
        match listener.accept().await {
            Ok((socket, client)) => {
                tokio::spawn(serve(socket, client.ip().to_canonical()));
                // A request that has arrived is answered before later connections can displace it.
                tokio::task::yield_now().await;
            }
            Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
        }
    }
}
