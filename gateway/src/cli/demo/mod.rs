//! `demo`: the real gateway on a sample cluster, with this command playing both schedulers over HTTP.

use std::net::SocketAddr;

use anyhow::{Context, anyhow};
use extenders::{agents::koordlet::short_name, ledger::NodeReport, objects::Object};
use gateway_config::Config;
use serde_json::{Value, json};

use super::{
    serve::stop_signal,
    terminal::{output, table},
};
use crate::{
    runtime::Running,
    status::views,
    support::{http_client, manifests},
};

#[derive(clap::Args)]
pub struct Demo {
    /// Keep serving afterwards, for the status page, `inspect` and `explain`
    #[arg(long)]
    serve: bool,
    /// [default: 127.0.0.1:8888 with --serve, otherwise a free port]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
}

struct Scheduler {
    http: reqwest::Client,
    url: String,
    nodes: Vec<String>,
}

/// The node, or each node's reason for refusing.
type Placement = Result<String, Vec<(String, String)>>;

impl Demo {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut config = Config::default();
        config.listen = self
            .listen
            .unwrap_or(SocketAddr::new(config.listen.ip(), if self.serve { config.listen.port() } else { 0 }));
        let cluster = manifests::parse(include_str!("cluster.yaml")).map_err(|error| anyhow!(error))?;
        let nodes = cluster.iter().filter(|manifest| matches!(manifest.object, Object::Node(_)));
        let nodes: Vec<String> = nodes.map(|node| node.object.metadata().name.to_string()).collect();
        let jobs = manifests::parse(include_str!("jobs.yaml")).map_err(|error| anyhow!(error))?;
        let pods: Vec<Value> = jobs.iter().map(|job| job.json.clone()).collect();

        let running = Running::in_memory(config, cluster.into_iter().chain(jobs)).await?;
        let scheduler = Scheduler {
            http: http_client::without_roots().build()?,
            url: format!("http://{}", running.address),
            nodes,
        };
        output("A sample cluster: a100-1 has 8 cards and 4 RDMA NICs; l4-1 and l4-2 have 2 cards each.")?;
        scheduler.schedule_all(&pods).await?;

        if self.serve {
            output(&format!(
                "\nServing at {}/ until Ctrl-C. Try `extender-gateway inspect` and `extender-gateway explain default/pretrain`.",
                scheduler.url
            ))?;
            stop_signal()?.await;
        }
        drop(scheduler);
        running.stop().await;
        Ok(())
    }
}

impl Scheduler {
    async fn schedule_all(&self, pods: &[Value]) -> anyhow::Result<()> {
        let (mut rows, mut refusals) = (Vec::new(), String::new());
        for pod in pods {
            let name = text(&pod["metadata"]["name"]);
            let is_volcanos = pod["spec"]["schedulerName"] == "volcano";
            let placement = if is_volcanos { self.as_volcano(pod).await? } else { self.as_kube_scheduler(pod).await? };
            let (node, devices) = match placement {
                Ok(node) => (node.clone(), self.devices_of(&name, &node).await?),
                Err(reasons) => {
                    refusals += &format!("\n\n{name} was refused:");
                    reasons.iter().for_each(|(node, why)| refusals += &format!("\n  {node}: {why}"));
                    ("-".into(), "refused".into())
                }
            };
            let limits = pod["spec"]["containers"][0]["resources"]["limits"].as_object().into_iter().flatten();
            let asks: Vec<String> =
                limits.map(|(name, amount)| format!("{}={}", short_name(name), text(amount))).collect();
            rows.push([
                name,
                if is_volcanos { "Volcano" } else { "kube-scheduler" }.into(),
                asks.join(" "),
                node,
                devices,
            ]);
        }
        output(&format!("\n{}{refusals}", table(["POD", "THROUGH", "ASKS", "NODE", "DEVICES"], rows)))
    }

    async fn as_volcano(&self, pod: &Value) -> anyhow::Result<Placement> {
        let mut task = json!({"UID": pod["metadata"]["uid"], "TaskRole": "", "Pod": pod});
        let (mut fitting, mut reasons) = (Vec::new(), Vec::new());
        for node in &self.nodes {
            match self.post("volcano/predicate", json!({"task": task, "node": {"Name": node}})).await?["status"]
                .as_str()
            {
                Some(why) => reasons.push((node.clone(), why.into())),
                None => fitting.push(json!({"Name": node})),
            }
        }
        let answer = self.post("volcano/prioritize", json!({"task": task, "nodes": fitting})).await?;
        let Some(node) =
            best(answer["nodeScore"].as_object().into_iter().flatten().map(|(node, score)| (node.clone(), score)))
        else {
            return Ok(Err(reasons));
        };
        task["NodeName"] = json!(node);
        Ok(bound(node, &self.post("volcano/bindTask", json!({"task": task})).await?["errorMessage"]))
    }

    async fn as_kube_scheduler(&self, pod: &Value) -> anyhow::Result<Placement> {
        let filtered = self.post("kube/filter", json!({"Pod": pod, "NodeNames": self.nodes})).await?;
        let scores = self.post("kube/prioritize", json!({"Pod": pod, "NodeNames": filtered["NodeNames"]})).await?;
        let Some(node) =
            best(scores.as_array().into_iter().flatten().map(|entry| (text(&entry["Host"]), &entry["Score"])))
        else {
            let failed = ["FailedNodes", "FailedAndUnresolvableNodes"]
                .into_iter()
                .filter_map(|key| filtered[key].as_object())
                .flatten();
            return Ok(Err(failed.map(|(node, why)| (node.clone(), text(why))).collect()));
        };
        let metadata = &pod["metadata"];
        let binding = json!({"PodName": metadata["name"], "PodNamespace": metadata["namespace"], "PodUID": metadata["uid"], "Node": node});
        Ok(bound(node, &self.post("kube/bind", binding).await?["Error"]))
    }

    async fn devices_of(&self, pod: &str, node: &str) -> anyhow::Result<String> {
        let report: NodeReport = self.http.get(format!("{}/api/nodes/{node}", self.url)).send().await?.json().await?;
        let claim = report
            .pods
            .iter()
            .find(|claim| claim.pod == format!("default/{pod}"))
            .context("a bound pod is not in the ledger")?;
        Ok(views::minors(&claim.minors))
    }

    async fn post(&self, path: &str, body: Value) -> reqwest::Result<Value> {
        self.http.post(format!("{}/{path}", self.url)).json(&body).send().await?.json().await
    }
}

fn best<'a>(scores: impl Iterator<Item = (String, &'a Value)>) -> Option<String> {
    scores.reduce(|best, next| if next.1.as_f64() > best.1.as_f64() { next } else { best }).map(|(node, _)| node)
}

fn bound(node: String, error: &Value) -> Placement {
    match error.as_str() {
        None | Some("") => Ok(node),
        Some(why) => Err(vec![(node, why.into())]),
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
