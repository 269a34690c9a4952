//! A gateway on its Kubernetes back end, fed by the fake API server.

use std::net::SocketAddr;
use std::sync::Arc;

use harness::caller::Caller;
use harness::ports::free_address;
use harness::prelude::*;
use harness::process::Process;
use harness::server::Server;
use tempfile::TempDir;

use crate::fake_api::{FakeApi, Store};
use crate::fleet::Fleet;

pub struct FedGateway {
    pub address: SocketAddr,
    pub process: Process,
    /// From its start until `/readyz` passed.
    pub start_up: Duration,
    pub caller: Caller,
    pub store: Store,
    _server: Server,
    _folder: TempDir,
}

impl FedGateway {
    pub async fn start(fleet: Fleet, settings: Value) -> Self {
        let limit = Duration::from_secs(20) + Duration::from_millis((fleet.nodes * fleet.pods_per_node) as u64);
        Self::on(FakeApi::new(fleet), settings, limit).await
    }

    /// Fails unless it is ready within `limit`.
    pub async fn on(api: FakeApi, mut settings: Value, limit: Duration) -> Self {
        let (store, served) = (api.store.clone(), Arc::new(api));
        let server = Server::http(move |request| std::future::ready(served.answer(&request))).await;
        let kubeconfig = json!({
            "current-context": "fake", "clusters": [{"name": "fake", "cluster": {"server": server.url()}}],
            "contexts": [{"name": "fake", "context": {"cluster": "fake"}}],
        });
        let (address, folder) = (free_address(), TempDir::new().expect("a scratch folder"));
        // With no way to commit, the gateway would refuse Volcano's pods without looking at a card.
        merge(&mut settings, json!({"listen": address, "volcano": {"sendsBindTask": true}}));
        let mut command = harness::gateway::command();
        command.arg("serve");
        for (flag, content) in [("config", settings), ("kubeconfig", kubeconfig)] {
            let file = folder.path().join(flag);
            std::fs::write(&file, content.to_string()).expect("write the gateway's settings");
            command.arg(format!("--{flag}")).arg(file);
        }

        let (caller, started) = (Caller::new(format!("http://{address}"), None), Instant::now());
        let mut process = Process::spawn(&mut command, folder.path().join("gateway.log"));
        within(limit, "the gateway is ready", async || {
            process.assert_running();
            caller.get("/readyz").await
        })
        .await;
        Self { address, process, start_up: started.elapsed(), caller, store, _server: server, _folder: folder }
    }
}
