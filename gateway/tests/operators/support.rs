//! A gateway on an in-memory cluster, and a server that records what it is sent.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc};

use crate::common::{Scratch, list, node, pod, running, share};

pub const REMOTE_RESOURCE: &str = "example.com/widget";

pub struct Gateway {
    pub url: String,
    scratch: Scratch,
    process: Child,
}

pub struct Recorder {
    pub url: String,
    pub requests: mpsc::UnboundedReceiver<Request<Bytes>>,
}

/// The largest free piece is 30%, on gpu-2 card 1. A stray pod closes gpu-3.
pub fn crowded_cluster() -> Vec<Value> {
    let mut stray = pod("stray", json!({"nvidia.com/gpu": 1}));
    stray["spec"]["nodeName"] = "gpu-3".into();
    let pods = [running("a", "gpu-1", 0, 80), running("b", "gpu-2", 0, 100), running("c", "gpu-2", 1, 70), stray];
    let nodes = [node("gpu-1", 1), node("gpu-2", 2), node("gpu-3", 1)].into_iter().flatten();
    nodes.chain(pods).chain([share("large", 70), share("small", 30)]).collect()
}

pub fn with_remote(url: &str) -> Value {
    let remote = json!({
        "urlPrefix": url, "protocol": "kube", "filterVerb": "filter", "nodeCacheCapable": true,
        "managedResources": [REMOTE_RESOURCE], "httpTimeout": "4s",
    });
    json!({"extenders": [{"urlPrefix": "hosted://gpu-share"}, remote]})
}

pub fn needs_both_extenders() -> Value {
    pod("both", json!({"koordinator.sh/gpu": 10, REMOTE_RESOURCE: 1}))
}

impl Gateway {
    pub fn start(objects: Vec<Value>) -> Self {
        Self::configured(objects, &json!({}), &[])
    }

    pub fn configured(objects: Vec<Value>, config: &Value, variables: &[(&str, &str)]) -> Self {
        let scratch = Scratch::with(&[("cluster.json", &list(objects)), ("config.yaml", &config.to_string())]);
        let mut command = scratch.command("serve --listen 127.0.0.1:0 --config config.yaml --cluster cluster.json");
        let process = command.envs(variables.iter().copied()).stderr(Stdio::piped()).spawn().unwrap();
        let mut gateway = Self { url: String::new(), scratch, process };

        let mut log = BufReader::new(gateway.process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let event = |line: String| serde_json::from_str::<Value>(&line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        let listening = log.by_ref().map(event).find(|event| event["message"] == "listening").unwrap();
        std::thread::spawn(move || log.count());
        gateway.url = format!("http://{}", listening["address"].as_str().unwrap());
        gateway
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = self.scratch.command(words);
        command.env("EXTENDER_GATEWAY_URL", &self.url);
        command
    }

    pub async fn get(&self, path: &str) -> String {
        client().get(format!("{}{path}", self.url)).send().await.unwrap().text().await.unwrap()
    }

    pub fn request(&self, path: &str, body: &Value) -> reqwest::RequestBuilder {
        client().post(format!("{}{path}", self.url)).json(body)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Value {
        self.request(path, body).send().await.unwrap().json().await.unwrap()
    }

    pub async fn filter(&self, pod: &Value) -> Value {
        self.post("/kube/filter", &filter_call(pod)).await["NodeNames"].take()
    }

    pub async fn bind(&self, pod: &str, node: &str) {
        let binding = json!({"PodName": pod, "PodNamespace": "ml", "PodUID": pod, "Node": node});
        assert_eq!(self.post("/kube/bind", &binding).await["Error"].as_str().unwrap_or_default(), "");
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

pub fn filter_call(pod: &Value) -> Value {
    json!({"Pod": pod, "NodeNames": ["gpu-1", "gpu-2", "gpu-3"]})
}

#[expect(deprecated, reason = "ring is the provider that the gateway is built with")]
fn client() -> reqwest::Client {
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

impl Recorder {
    /// Gives every request the same answer, or none at all.
    pub async fn start(answer: Option<String>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (record, requests) = mpsc::unbounded_channel();
        let service = service_fn(move |request: Request<Incoming>| {
            let (record, answer) = (record.clone(), answer.clone());
            async move {
                let (head, body) = request.into_parts();
                record.send(Request::from_parts(head, body.collect().await?.to_bytes())).ok();
                let Some(answer) = answer else { return std::future::pending().await };
                hyper::Result::Ok(Response::new(Full::<Bytes>::from(answer)))
            }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        Self { url, requests }
    }

    pub async fn next(&mut self) -> Request<Bytes> {
        let patience = std::time::Duration::from_secs(30);
        tokio::time::timeout(patience, self.requests.recv()).await.expect("a request arrives").unwrap()
    }
}
