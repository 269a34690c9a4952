//! `serve`: wires the gateway to a cluster and runs it until a signal.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, anyhow};
use gateway_config::{Config, Overrides};
use tokio::{
    net::TcpListener,
    runtime::Handle,
    signal::unix::{SignalKind, signal},
    task::spawn_blocking,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    admission::{Certificates, registration},
    cli::ConfigFile,
    cluster::{
        kubernetes::{Api, leadership::Candidate, watch::Watches},
        manifests::{self, Manifest},
        memory::MemoryCluster,
    },
    controllers,
    gateway::{Gateway, SharedLedger},
    nominate, reload,
    server::{self, Server},
};

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    config: ConfigFile,
    /// The address for schedulers and operators [default: 127.0.0.1:8888]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Serve an in-memory cluster made of these manifests, instead of Kubernetes
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "kubeconfig")]
    cluster: Vec<PathBuf>,
}

/// A gateway that is taking calls.
pub struct Running {
    pub gateway: Arc<Gateway>,
    pub address: SocketAddr,
    server: Arc<Server>,
    /// Ends first, so that a leader hands over while it can still take calls.
    leadership: (CancellationToken, TaskTracker),
    listeners: (CancellationToken, TaskTracker),
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        let stopped = stop_signal()?;
        let overrides = Overrides { listen: self.listen };
        let config = Config::load(self.config.file.as_deref(), &overrides)?;
        let running = if self.cluster.is_empty() {
            config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
            Running::on_kubernetes(config, Api::connect(self.kubeconfig.as_deref()).await?).await?
        } else {
            let files = self.cluster.iter().map(|file| manifests::read(file)).collect::<Result<Vec<_>, _>>()?;
            Running::in_memory(config, files.into_iter().flatten()).await?
        };
        let fault = running.gateway.fault.clone();
        fault.supervise("reload", reload::follow(running.gateway.clone(), self.config.file, overrides));
        tokio::select! {
            () = stopped => {}
            () = fault.raised() => {}
        }
        running.stop().await;
        fault.get().map_or(Ok(()), |what| Err(anyhow!("{what}")))
    }
}

pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

impl Running {
    pub async fn in_memory(config: Config, manifests: impl IntoIterator<Item = Manifest>) -> anyhow::Result<Self> {
        let ledger = SharedLedger::default();
        let cluster = Arc::new(MemoryCluster::new(ledger.clone(), manifests));
        Self::listen(Gateway::new(config, ledger, cluster)?).await
    }

    async fn on_kubernetes(config: Config, api: Api) -> anyhow::Result<Self> {
        let gateway = Gateway::new(config.clone(), SharedLedger::default(), Arc::new(api.clone()))?;
        let running = Self::listen(gateway.clone()).await?;
        if let Some(settings) = config.admission {
            let certificates = Certificates::new(registration::hosts(&settings))?;
            running.accept(bind(settings.listen).await?, Some(certificates.server_config()?));
            let registration = registration::Registration::new(gateway.clone(), api.clone(), settings, certificates);
            gateway.fault.supervise("registration", registration.maintain());
        }

        let watches = Watches::start(&api, &gateway)?;
        controllers::start(&gateway, &api);
        gateway
            .fault
            .supervise("planner", nominate::run(gateway.clone(), api.clone(), watches.pending_changed.clone()));
        let listening = Some(running.address.ip()).filter(|ip| !ip.is_unspecified());
        let ip = config.advertise_address.or(listening).unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST));
        let url = format!("http://{}", SocketAddr::new(ip, running.address.port()));
        let (stop, workers) = (running.leadership.0.clone(), Handle::current());
        let election = spawn_blocking(|| Candidate { gateway, api, watches }.contend(url, stop, workers));
        running.until_stopped("election", &running.leadership.1, async { election.await? });
        Ok(running)
    }

    async fn listen(gateway: Arc<Gateway>) -> anyhow::Result<Self> {
        let socket = bind(gateway.roster().config.listen).await?;
        let address = socket.local_addr()?;
        gateway.fault.supervise("expiry", controllers::expire(gateway.clone()));
        let running = Self {
            server: Server::new(gateway.clone())?,
            gateway,
            address,
            leadership: Default::default(),
            listeners: Default::default(),
        };
        running.accept(socket, None);
        tracing::info!(%address, "listening");
        Ok(running)
    }

    fn accept(&self, socket: TcpListener, tls: Option<rustls::ServerConfig>) {
        let (stop, tasks) = &self.listeners;
        let listener = tokio::spawn(server::serve(self.server.clone(), socket, tls, stop.clone()));
        self.until_stopped("listener", tasks, async { Ok(listener.await?) });
    }

    fn until_stopped(
        &self,
        name: &'static str,
        tasks: &TaskTracker,
        task: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) {
        let fault = self.gateway.fault.clone();
        tasks.spawn(
            async move { task.await.unwrap_or_else(|error| fault.raise(format!("the {name} failed: {error:#}"))) },
        );
    }

    pub async fn stop(self) {
        self.gateway.begin_shutdown();
        for (stop, tasks) in [self.leadership, self.listeners] {
            stop.cancel();
            tasks.close();
            tasks.wait().await;
        }
    }
}

async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}
