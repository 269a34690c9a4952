//! etcd and kube-apiserver on loopback, with no kubelet and no controller manager.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use http::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::api::{Api, items, merge, name, text};
use crate::ports::free_address;
use crate::process::{Process, asset};
use crate::wait::eventually;

/// The namespace that the gateway is installed in, and the name of its Helm release and service account.
pub const RELEASE: &str = "extender-gateway";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    Admin,
    /// May do anything, but is subject to admission like anyone else.
    Scheduler,
    /// The chart's service account. It has no rights until the chart is installed.
    Gateway,
    /// May manage pods in the `default` namespace.
    Tenant,
}

impl User {
    const ALL: [Self; 4] = [Self::Admin, Self::Scheduler, Self::Gateway, Self::Tenant];

    pub fn name(self) -> String {
        match self {
            Self::Gateway => format!("system:serviceaccount:{RELEASE}:{RELEASE}"),
            other => format!("{other:?}").to_lowercase(),
        }
    }

    fn group(self) -> &'static str {
        match self {
            Self::Admin | Self::Scheduler => "system:masters",
            Self::Gateway => "system:serviceaccounts",
            Self::Tenant => "tenants",
        }
    }
}

pub struct ControlPlane {
    /// A client for [`User::Admin`].
    pub api: Api,
    pub address: SocketAddr,
    certificate: String,
    secret: u128,
    apiserver_command: Command,
    apiserver: Process,
    _etcd: Process,
    folder: TempDir,
}

impl ControlPlane {
    pub async fn start() -> Self {
        let folder = scratch_folder();
        let file = |name: &str, content: &str| write(folder.path(), name, content);
        let (address, secret) = (free_address(), rand::random());
        let tls = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
        let certificate = tls.cert.pem();
        let (public, key) = (file("tls.crt", &certificate), file("tls.key", &tls.signing_key.serialize_pem()));
        let users =
            User::ALL.map(|user| format!("{},{},{user:?},{}\n", token(secret, user), user.name(), user.group()));

        let (etcd, etcd_url) = start_etcd(folder.path());
        let mut command = asset("kube-apiserver");
        command.args(["--etcd-servers", &etcd_url, "--secure-port", &address.port().to_string()]);
        command.args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]);
        command.args(["--authorization-mode=RBAC", "--service-account-issuer=https://127.0.0.1"]);
        command.args(["--service-cluster-ip-range=10.96.0.0/24", "--disable-admission-plugins=TaintNodesByCondition"]);
        command.args(["--enable-priority-and-fairness=false", "--delete-collection-workers=16"]);
        // A webhook's Service is then called at its endpoints, as no kube-proxy runs.
        command.arg("--enable-aggregator-routing=true");
        // This needs a newer etcd than conda-forge has, and otherwise fills the log.
        command.arg("--feature-gates=SizeBasedListCostEstimate=false");
        command.arg("--tls-cert-file").arg(&public).arg("--service-account-key-file").arg(&public);
        command.arg("--tls-private-key-file").arg(&key).arg("--service-account-signing-key-file").arg(&key);
        command.arg("--token-auth-file").arg(file("tokens.csv", &users.concat()));
        let apiserver = Process::spawn(&mut command, folder.path().join("kube-apiserver.log"));

        let api = Api::new(&format!("https://{address}"), &certificate, &token(secret, User::Admin));
        let mut plane =
            Self { api, address, certificate, secret, apiserver_command: command, apiserver, _etcd: etcd, folder };
        plane.ready().await;
        eventually("the default namespace exists", async || plane.api.try_get("/api/v1/namespaces/default").await)
            .await;
        plane.api.create_all(basic_objects()).await;
        plane
    }

    /// Kills the API server with SIGKILL and starts it again on the same port and data.
    pub async fn restart_apiserver(&mut self) {
        self.apiserver.kill();
        let log = self.path("kube-apiserver.log");
        self.apiserver = Process::spawn(&mut self.apiserver_command, log);
        self.ready().await;
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    pub fn api_as(&self, user: User) -> Api {
        Api::new(&self.url(), &self.certificate, &token(self.secret, user))
    }

    pub fn kubeconfig(&self, user: User) -> PathBuf {
        self.kubeconfig_via(user, &self.url())
    }

    /// A kubeconfig whose server is `url`, such as that of a proxy.
    pub fn kubeconfig_via(&self, user: User, url: &str) -> PathBuf {
        self.kubeconfig_with(user, json!({"server": url}))
    }

    /// `overrides` are merged into its `cluster`.
    pub fn kubeconfig_with(&self, user: User, overrides: Value) -> PathBuf {
        let mut cluster = json!({"server": self.url(), "certificate-authority": self.path("tls.crt")});
        merge(&mut cluster, overrides);
        let namespace = if user == User::Gateway { RELEASE } else { "default" };
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token(self.secret, user)}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
        });
        self.write_new("kubeconfig", &config.to_string())
    }

    /// A path in the folder that is removed with the control plane.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes `content` to a new file whose name ends in `suffix`.
    pub fn write_new(&self, suffix: &str, content: &str) -> PathBuf {
        write(self.folder.path(), &format!("{:08x}-{suffix}", rand::random::<u32>()), content)
    }

    /// Starts a program whose log is kept with the control plane's.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Process {
        Process::spawn(command, self.write_new(&format!("{name}.log"), ""))
    }

    /// Creates the CustomResourceDefinitions and waits until they are served.
    pub async fn install_crds(&self, crds: Vec<Value>) {
        for crd in self.api.create_all(crds).await {
            let spec = &crd["spec"];
            let version = name_of_first(&spec["versions"]);
            let path = format!("/apis/{}/{version}/{}", text(&spec["group"]), text(&spec["names"]["plural"]));
            eventually(&format!("{} is served", name(&crd)), async || self.api.try_get(&path).await).await;
        }
    }

    async fn ready(&mut self) {
        eventually("the API server is ready", async || {
            self.apiserver.assert_running();
            self.api.request(Method::GET, "/readyz").send().await.and_then(reqwest::Response::error_for_status)
        })
        .await;
    }
}

fn name_of_first(list: &Value) -> &str {
    items(list).first().map_or("", |first| text(&first["name"]))
}

fn token(secret: u128, user: User) -> String {
    format!("{user:?}-{secret:x}")
}

fn write(folder: &Path, name: &str, content: &str) -> PathBuf {
    let path = folder.join(name);
    fs::write(&path, content).unwrap_or_else(|error| panic!("write {}: {error}", path.display()));
    path
}

/// In memory where possible, because etcd syncs every write. `HARNESS_KEEP` keeps it, with the logs.
fn scratch_folder() -> TempDir {
    let mut builder = tempfile::Builder::new();
    builder.prefix("extender-gateway-").disable_cleanup(std::env::var_os("HARNESS_KEEP").is_some());
    let memory = rustix::fs::statvfs("/dev/shm").is_ok_and(|space| space.f_bavail * space.f_frsize > 2 << 30);
    if memory { builder.tempdir_in("/dev/shm") } else { builder.tempdir() }.expect("a scratch folder")
}

fn start_etcd(folder: &Path) -> (Process, String) {
    let [client, peer] = [(); 2].map(|()| format!("http://{}", free_address()));
    let mut command = asset("etcd");
    command.arg("--data-dir").arg(folder.join("etcd"));
    command.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
    command.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
    command.args(["--initial-cluster", &format!("default={peer}"), "--log-level=error", "--logger=zap"]);
    (Process::spawn(&mut command, folder.join("etcd.log")), client)
}

/// What a controller manager and a cluster administrator would have set up.
fn basic_objects() -> [Value; 4] {
    let rbac = "rbac.authorization.k8s.io";
    let tenant = json!({"name": "tenant", "namespace": "default"});
    [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": RELEASE}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "default"}}),
        json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "Role", "metadata": tenant,
            "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["*"]}],
        }),
        json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "metadata": tenant,
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "tenant"},
            "subjects": [{"apiGroup": rbac, "kind": "User", "name": User::Tenant.name()}],
        }),
    ]
}
