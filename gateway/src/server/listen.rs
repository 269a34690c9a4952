//! Accepts connections until told to stop, then lets the requests under way finish.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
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

use super::{Listener, Server};

/// Longer than Go keeps an idle connection, so that it never posts on one that we are closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// With `tls`, this is the admission listener.
pub async fn serve(
    server: Arc<Server>,
    socket: TcpListener,
    tls: Option<rustls::ServerConfig>,
    stop: CancellationToken,
) {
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
        match tls.clone() {
            None => tokio::spawn(converse(server, Listener::Main, stream, peer, watcher)),
            Some(tls) => tokio::spawn(async move {
                if let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
                    converse(server, Listener::Admission, stream, peer, watcher).await;
                }
            }),
        };
    }
    drop(socket);
    timeout(DRAIN_TIMEOUT, connections.shutdown()).await.ok();
}

async fn converse(
    server: Arc<Server>,
    listener: Listener,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: SocketAddr,
    watcher: Watcher,
) {
    let mut builder = Builder::new(TokioExecutor::new());
    if listener == Listener::Main {
        builder = builder.http1_only();
    }
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    let service = service_fn(move |request| server.clone().answer(listener, peer, request));
    if let Err(error) = watcher.watch(builder.serve_connection(TokioIo::new(stream), service)).await {
        tracing::trace!(%peer, %error, "a connection ended badly");
    }
}
