//! A TCP balancer that stands in for the gateway's Service.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::seq::IndexedRandom;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::api::http_client;
use crate::gateway::Addresses;
use crate::pace;
use crate::server::Server;

const PROBE_PERIOD: Duration = Duration::from_millis(250);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

type Ready = Arc<Mutex<Vec<Addresses>>>;

/// Sends each new connection to a random replica whose `/readyz` passes. Open connections stay where they are.
pub struct Service {
    pub http: Server,
    pub admission: Server,
    ready: Ready,
    probes: JoinSet<()>,
}

impl Service {
    pub async fn start() -> Self {
        let ready = Ready::default();
        let http = balance(ready.clone(), |replica| replica.http).await;
        let admission = balance(ready.clone(), |replica| replica.admission).await;
        Self { http, admission, ready, probes: JoinSet::new() }
    }

    pub fn add(&mut self, replica: Addresses) {
        let ready = self.ready.clone();
        let client = http_client().timeout(PROBE_TIMEOUT).pool_max_idle_per_host(0).build().expect("an HTTP client");
        self.probes.spawn(async move {
            loop {
                let probe = client.get(format!("http://{}/readyz", replica.http)).send().await;
                {
                    let mut ready = ready.lock();
                    ready.retain(|other| *other != replica);
                    ready.extend(probe.is_ok_and(|answer| answer.status() == 200).then_some(replica));
                }
                pace::between_rounds(PROBE_PERIOD).await;
            }
        });
    }

    pub fn ready_replicas(&self) -> usize {
        self.ready.lock().len()
    }
}

async fn balance(ready: Ready, port: fn(&Addresses) -> SocketAddr) -> Server {
    Server::tcp(move |mut client| {
        let target = ready.lock().choose(&mut rand::rng()).map(port);
        async move {
            if let Some(target) = target
                && let Ok(mut replica) = TcpStream::connect(target).await
            {
                let _ = replica.set_nodelay(true);
                let _ = tokio::io::copy_bidirectional(&mut client, &mut replica).await;
            }
        }
    })
    .await
}
