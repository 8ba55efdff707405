//! An HTTP port on which no client can keep a connection for long.
//!
//! axum's server has no deadline for the head of a request, so a client that never finishes one would hold a socket
//! for ever. Here a connection carries one request, and is read for a limited time.

use std::net::SocketAddr;
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::Router;
use axum::http::header::CONNECTION;
use axum::middleware::map_response;
use axum::response::Response;
use axum::serve::Listener;
use futures::StreamExt;
use tokio::io::{AsyncRead, Join};
use tokio::net::TcpListener;
use tokio::net::tcp::OwnedWriteHalf;
use tokio_util::io::{ReaderStream, StreamReader};

/// Longer than a provider waits for a webhook's answer, and than Prometheus does for a scrape by default.
const CONNECTION_LASTS: Duration = Duration::from_secs(30);

/// Serves `router` in the background, and tells the address that it has got. `flag` is the one that gave `address`.
pub(super) async fn serve(address: SocketAddr, flag: &str, router: Router) -> Result<SocketAddr> {
    let listener = TcpListener::bind(address).await.map_err(|why| {
        anyhow!("cannot listen on {address}: {why}. Stop what uses that address, or give another with {flag}")
    })?;
    let bound = listener.local_addr()?;
    tracing::info!(address = %bound, flag, "listening");
    Port { listener, connection_lasts: CONNECTION_LASTS }.spawn(router);
    Ok(bound)
}

struct Port {
    listener: TcpListener,
    connection_lasts: Duration,
}

impl Port {
    fn spawn(self, router: Router) {
        // A connection that was kept alive could be cut in the middle of a later request.
        let close = async |reply: Response| ([(CONNECTION, "close")], reply);
        tokio::spawn(axum::serve(self, router.layer(map_response(close))).into_future());
    }
}

impl Listener for Port {
    type Io = Join<Pin<Box<dyn AsyncRead + Send>>, OwnedWriteHalf>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        let (stream, peer) = Listener::accept(&mut self.listener).await;
        drop(stream.set_nodelay(true));
        let (read, write) = stream.into_split();
        let read = ReaderStream::new(read).take_until(tokio::time::sleep(self.connection_lasts));
        let read: Pin<Box<dyn AsyncRead + Send>> = Box::pin(StreamReader::new(read));
        (tokio::io::join(read, write), peer)
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    async fn a_connection_ends_with_its_answer_or_its_time() {
        for (sent, lasts_millis, want) in [
            ("GET / HTTP/1.1\r\nhost: a\r\n\r\n", 3_600_000, "HTTP/1.1 200 OK"),
            ("GET / HTTP/1.1\r\nhost: a\r\n", 500, ""),
            ("", 500, ""),
        ] {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            client.write_all(sent.as_bytes()).await.unwrap();
            let port = Port { listener, connection_lasts: Duration::from_millis(lasts_millis) };
            port.spawn(Router::new().route("/", axum::routing::get(async || "ok")));

            let mut reply = String::new();
            tokio::time::timeout(Duration::from_secs(30), client.read_to_string(&mut reply)).await.unwrap().unwrap();
            assert_eq!(reply.lines().next().unwrap_or_default(), want, "{sent:?}");
        }
    }
}
