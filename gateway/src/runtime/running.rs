//! A gateway from its start to its stop.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use anyhow::Context;
use gateway_config::{Admission, Config, ConfigError};
use tokio::{net::TcpListener, runtime::Handle, task::spawn_blocking};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{background::start_controllers, reload::follow_config};
use crate::{
    admission::{Certificates, Registration, RegistrationInputs, Reviewer, certificate_hosts},
    cluster::{Api, ClaimAccess, ClusterClient, MemoryCluster, SharedLedger, Watches},
    leader::Contender,
    protocol::{client::ClientError, connect::connect_remotes, service::SchedulerService},
    scheduling::{Extenders, Scheduling, expire},
    server::{Server, listen},
    support::{fault::Fault, manifests::Manifest},
    telemetry::Metrics,
};

/// A gateway that is taking calls.
pub struct Running {
    pub address: SocketAddr,
    pub fault: Fault,
    scheduling: Arc<Scheduling>,
    reviewer: Arc<Reviewer>,
    server: Arc<Server>,
    /// Ends first, so that a leader hands over while it can still take calls.
    election: (CancellationToken, TaskTracker),
    listeners: (CancellationToken, TaskTracker),
}

/// What there is before there is a cluster.
struct Foundation {
    extenders: Extenders,
    ledger: (SharedLedger, ClaimAccess),
    metrics: Arc<Metrics>,
    fault: Fault,
}

impl Foundation {
    fn new(config: Config) -> Result<Self, ClientError> {
        let (metrics, fault) = (Arc::new(Metrics::new()), Fault::default());
        let extenders = connect_remotes(config, &metrics)?;
        Ok(Self { ledger: SharedLedger::new(extenders.hosting.clone(), fault.clone()), extenders, metrics, fault })
    }
}

/// With no API server there is no Binding gate, so Volcano's only way to commit is the bind verb.
pub fn for_memory_cluster(mut config: Config) -> Config {
    config.volcano.sends_bind_task = true;
    config
}

impl Running {
    pub async fn in_memory(config: Config, manifests: impl IntoIterator<Item = Manifest>) -> anyhow::Result<Self> {
        let foundation = Foundation::new(for_memory_cluster(config))?;
        let memory = Arc::new(MemoryCluster::new(foundation.ledger.0.clone(), manifests));
        Self::start(foundation, ClusterClient::new(memory.clone()), Some(memory)).await
    }

    pub async fn on_kubernetes(config: Config, api: Api) -> anyhow::Result<Self> {
        let running =
            Self::start(Foundation::new(config.clone())?, ClusterClient::new(Arc::new(api.clone())), None).await?;
        let (scheduling, fault) = (running.scheduling.clone(), running.fault.clone());
        if let Some(settings) = config.admission {
            running.start_webhooks(settings, api.default_namespace()).await?;
        }
        start_controllers(&scheduling, &running.reviewer, &fault);

        let (ledger, leadership) = (scheduling.ledger.clone(), scheduling.leadership.clone());
        let (settings, watches) = (config.leader_election, Watches::start(&api, &ledger, &fault)?);
        let contender = Contender { settings, leadership, ledger, api, watches, in_flight: scheduling, fault };
        let listening = Some(running.address.ip()).filter(|ip| !ip.is_unspecified());
        let ip = config.advertise_address.or(listening).unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST));
        let url = format!("http://{}", SocketAddr::new(ip, running.address.port()));
        let (stop, workers) = (running.election.0.clone(), Handle::current());
        let election = spawn_blocking(|| contender.contend(url, stop, workers));
        running.until_stopped("election", &running.election.1, async { election.await? });
        Ok(running)
    }

    /// Applies the config that `load` gives, whenever that changes.
    pub fn follow_config(&self, load: impl Fn() -> Result<Config, ConfigError> + Send + Sync + 'static) {
        self.fault.supervise("reload", follow_config(self.scheduling.clone(), load));
    }

    pub async fn stop(self) {
        self.scheduling.leadership.begin_shutdown();
        for (stop, tasks) in [self.election, self.listeners] {
            stop.cancel();
            tasks.close();
            tasks.wait().await;
        }
    }

    async fn start(
        foundation: Foundation,
        cluster: ClusterClient,
        memory: Option<Arc<MemoryCluster>>,
    ) -> anyhow::Result<Self> {
        let Foundation { extenders, ledger, metrics, fault } = foundation;
        let socket = bind(extenders.config.listen).await?;
        let (address, scheduling) = (socket.local_addr()?, Scheduling::new(extenders, ledger, cluster, metrics));
        if memory.is_some() {
            scheduling.leadership.lead_without_election();
        }
        fault.supervise("expiry", expire(scheduling.clone()));
        let Scheduling { settings, ledger, volcano, .. } = &*scheduling;
        let reviewer = Arc::new(Reviewer::new(settings.clone(), ledger.clone(), volcano.clone()));
        let server = Server::new(SchedulerService { scheduling: scheduling.clone(), memory }, reviewer.clone())?;
        let (election, listeners) = Default::default();
        let running = Self { address, fault, scheduling, reviewer, server, election, listeners };
        running.accept(socket, None);
        tracing::info!(%address, "listening");
        Ok(running)
    }

    async fn start_webhooks(&self, settings: Admission, namespace: &str) -> anyhow::Result<()> {
        let certificates = Certificates::new(certificate_hosts(&settings))?;
        self.accept(bind(settings.listen).await?, Some(certificates.server_config()?));
        let inputs = RegistrationInputs {
            reviewer: self.reviewer.clone(),
            leadership: self.scheduling.leadership.clone(),
            gate: self.scheduling.gate.clone(),
            binders: self.scheduling.binders.clone(),
            cluster: self.scheduling.cluster.clone(),
            namespace: namespace.into(),
        };
        self.fault.supervise("registration", Registration::new(inputs, settings, certificates).maintain());
        Ok(())
    }

    fn accept(&self, socket: TcpListener, tls: Option<rustls::ServerConfig>) {
        let (stop, tasks) = &self.listeners;
        let listener = tokio::spawn(listen(self.server.clone(), socket, tls, stop.clone()));
        self.until_stopped("listener", tasks, async { Ok(listener.await?) });
    }

    fn until_stopped(
        &self,
        name: &'static str,
        tasks: &TaskTracker,
        task: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) {
        let fault = self.fault.clone();
        tasks.spawn(
            async move { task.await.unwrap_or_else(|error| fault.raise(format!("the {name} failed: {error:#}"))) },
        );
    }
}

async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}
