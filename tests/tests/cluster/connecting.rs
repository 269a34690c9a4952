//! The gateway reaches the API server wherever kubectl does, or says why not.

use std::net::SocketAddr;

use harness::prelude::*;
use harness::proxy::Proxy;
use harness::server::Server;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

/// Takes every CONNECT to `target`, whatever it names.
async fn tunnel_to(target: SocketAddr) -> Server {
    Server::tcp(move |client| async move {
        let (mut client, mut head) = (BufReader::new(client), String::new());
        while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.is_ok_and(|read| read > 0) {}
        let mut server = TcpStream::connect(target).await.unwrap();
        if head.starts_with("CONNECT api.cluster.invalid:443 ") && head.contains("Basic dXNlcjpwYXNz") {
            let _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await;
            let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
        }
    })
    .await
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_self_signed_authority_may_be_the_servers_certificate() {
    let cluster = Cluster::start([]).await;
    cluster.install_chart().await;
    let plain = Proxy::start(cluster.plane.api_as(User::Gateway)).await;
    let (server, certificate) = harness::tls::terminate(plain.address(), true).await;
    let authority = cluster.plane.write_new("ca.crt", &certificate);
    let reach = json!({"server": format!("https://{}", server.address), "certificate-authority": authority});
    Gateway::spawn(&cluster.plane, json!({}), &cluster.plane.kubeconfig_with(User::Gateway, reach)).ready().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_failure_to_connect_is_logged_with_its_cause() {
    let cluster = Cluster::start([]).await;
    let (stranger, _) = harness::tls::terminate(cluster.plane.address, false).await;
    let causes =
        [(stranger.address, "invalid peer certificate"), (harness::ports::free_address(), "Connection refused")];
    for (address, cause) in causes {
        let kubeconfig = cluster.plane.kubeconfig_via(User::Gateway, &format!("https://{address}"));
        Gateway::spawn(&cluster.plane, json!({}), &kubeconfig).logs(cause).await;
    }
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn https_proxy_is_used() {
    let cluster = Cluster::start([]).await;
    cluster.install_chart().await;
    let proxy = tunnel_to(cluster.plane.address).await;
    let mut command = harness::gateway::command();
    command.env("HTTPS_PROXY", format!("http://user:pass@{}", proxy.address)).env("NO_PROXY", "other.invalid");
    let reach = json!({"server": "https://api.cluster.invalid", "tls-server-name": "127.0.0.1"});
    let kubeconfig = cluster.plane.kubeconfig_with(User::Gateway, reach);
    Gateway::spawn_with(command, &cluster.plane, json!({}), &kubeconfig).ready().await;
}
