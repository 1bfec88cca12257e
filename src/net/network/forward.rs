//! Ports of this machine that lead elsewhere, for libraries that open their own sockets.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

const BUFFER_BYTES: usize = 64 << 10;
/// How long the port of [`forward_once`] stays open if nobody connects.
const ONCE_TIMEOUT: Duration = Duration::from_secs(30);
/// The pause after a failure to accept, as when the process has no file descriptor left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Dropping it closes the port, and leaves its connections open.
pub struct Forward {
    pub address: SocketAddr,
    _accepting: AbortOnDropHandle<()>,
}

impl Forward {
    /// Each connection to the port is joined to one from `connect`, or closed if that gives none.
    pub fn open<F>(connect: impl Fn() -> F + Send + 'static) -> io::Result<Self>
    where
        F: Future<Output = Option<TcpStream>> + Send + 'static,
    {
        let listener = listen()?;
        let address = listener.local_addr()?;
        let accepting = tokio::spawn(async move {
            loop {
                let Ok((near, _)) = listener.accept().await else {
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                let far = connect();
                tokio::spawn(async move {
                    if let Some(far) = far.await {
                        join(near, far).await;
                    }
                });
            }
        });
        Ok(Self { address, _accepting: AbortOnDropHandle::new(accepting) })
    }
}

/// A port whose first connection is joined to `far`. The caller has made `far` itself, and so has
/// the real error where the library would see only a closed socket.
pub fn forward_once(
    far: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> io::Result<SocketAddr> {
    let listener = listen()?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        if let Ok(Ok((near, _))) = tokio::time::timeout(ONCE_TIMEOUT, listener.accept()).await {
            drop(listener);
            join(near, far).await;
        }
    });
    Ok(address)
}

fn listen() -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// An error closes both sockets, which is how the library learns of it.
async fn join(mut near: TcpStream, mut far: impl AsyncRead + AsyncWrite + Unpin) {
    let _ = near.set_nodelay(true);
    let _ = copy_bidirectional_with_sizes(&mut near, &mut far, BUFFER_BYTES, BUFFER_BYTES).await;
}
