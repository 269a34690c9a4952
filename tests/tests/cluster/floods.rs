//! Callers with no credential cannot take the memory or the connections that others need.

use harness::prelude::*;
use harness::tls::connect_to_webhooks;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

/// Sends all but the last byte, or as much as is taken.
async fn begin_upload<S: AsyncWrite + Unpin>(mut stream: S, request_line: &str, body: &[u8]) -> S {
    let head = format!("{request_line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", body.len() + 1);
    let send = async {
        stream.write_all(head.as_bytes()).await?;
        stream.write_all(body).await?;
        stream.flush().await
    };
    let _ = tokio::time::timeout(A_WHILE, send).await;
    stream
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn unfinished_uploads_take_bounded_memory_and_stop_no_pod() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, gateway) =
        (&cluster.api, cluster.gateway(json!({"auth": {"token": "a-token-for-this-test-only"}})).await);
    let (body, mut secure, mut plain) = (vec![b' '; (6 << 20) - 1], Vec::new(), Vec::new());
    for _ in 0..200 {
        let stream = connect_to_webhooks(api, gateway.addresses.admission, "http/1.1").await;
        secure.push(begin_upload(stream, "POST /pods", &body).await);
        let stream = TcpStream::connect(gateway.addresses.http).await.unwrap();
        plain.push(begin_upload(stream, "GET /healthz", &body).await);
    }
    for _ in 0..600 {
        plain.push(TcpStream::connect(gateway.addresses.http).await.unwrap());
    }

    let job = eventually("a pod is admitted", async || api.try_create(pod("job").gib(16)).await).await;
    eventually("it is bound", async || gateway.caller.bind(&job, "node-0").await).await;
    let peak = gateway.process.peak_mib();
    println!("peak memory: {peak} MiB");
    assert!(peak < 256, "{peak} MiB");
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", gateway.process.id())).unwrap().count();
    assert!(descriptors < 600, "{descriptors} open files");
}
