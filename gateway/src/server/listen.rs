//! Accepts connections until told to stop, then lets the requests under way finish.

use std::{sync::Arc, time::Duration};

use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::{
        conn::auto::Builder,
        graceful::{GracefulShutdown, Watcher},
    },
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{connection::Connection, endpoint::Listener, state::Server};
use crate::support::causes::with_causes;

/// For each connection: of unread input, and over HTTP/2 of unsent output.
const BUFFER: usize = 128 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// With `tls`, this is the admission listener.
pub async fn listen(
    server: Arc<Server>,
    socket: TcpListener,
    tls: Option<rustls::ServerConfig>,
    stop: CancellationToken,
) {
    let listener = if tls.is_some() { Listener::Admission } else { Listener::Main };
    let tls = tls.map(|config| TlsAcceptor::from(Arc::new(config)));
    let connections = GracefulShutdown::new();
    while let Some(accepted) = stop.run_until_cancelled(socket.accept()).await {
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                // Out of file descriptors, most likely; spinning would not free any.
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        stream.set_nodelay(true).ok();
        let (server, watcher) = (server.clone(), connections.watcher());
        let connection = Arc::new(Connection::new(listener, peer));
        let tls = tls.clone();
        tokio::spawn(async move {
            let talk = async {
                let Some(tls) = tls else { return converse(server, &connection, stream, watcher).await };
                match timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await.unwrap_or_else(|late| Err(late.into())) {
                    Ok(stream) => converse(server, &connection, stream, watcher).await,
                    Err(error) if server.handshake_errors.is_due() => {
                        tracing::info!(%peer, error = with_causes(&error), "a TLS handshake with the webhooks failed");
                    }
                    Err(_) => {}
                }
            };
            tokio::select! {
                biased;
                () = talk => {}
                () = connection.must_go() => {}
            }
        });
    }
    drop(socket);
    timeout(DRAIN_TIMEOUT, connections.shutdown()).await.ok();
}

async fn converse(
    server: Arc<Server>,
    connection: &Arc<Connection>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    watcher: Watcher,
) {
    let mut builder = Builder::new(TokioExecutor::new());
    if connection.listener == Listener::Main {
        builder = builder.http1_only();
    }
    builder.http1().max_buf_size(BUFFER);
    builder.http2().initial_connection_window_size(2 * BUFFER as u32).max_send_buf_size(BUFFER);
    let service = service_fn(|request| server.clone().answer(connection.clone(), request));
    if let Err(error) = watcher.watch(builder.serve_connection(TokioIo::new(stream), service)).await {
        tracing::debug!(peer = %connection.peer, error = with_causes(&*error), "a connection ended badly");
    }
}
