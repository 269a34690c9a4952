//! A server that does the least that each comparison allows, on the gateway's HTTP stack, in a process of its own.

use std::net::SocketAddr;
use std::process::{Command, ExitCode};
use std::time::Duration;

use bytes::Bytes;
use harness::process::Process;
use harness::server::Server;
use harness::wait::eventually;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

pub struct Baseline {
    pub address: SocketAddr,
    pub process: Process,
    _folder: TempDir,
}

impl Baseline {
    pub async fn start() -> Self {
        let folder = TempDir::new().expect("a scratch folder");
        let mut command = Command::new(crate::launch::this_program());
        let process = Process::spawn(command.arg("--baseline"), folder.path().join("baseline.log"));
        let listening = async || process.log().strip_suffix('\n')?.parse().ok();
        Self { address: eventually("the baseline listens", listening).await, process, _folder: folder }
    }
}

/// Prints its address, and serves until it is killed.
pub async fn serve() -> ExitCode {
    let server = Server::tcp(|stream| async {
        http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer)).await.ok();
    });
    let server = server.await;
    println!("{}", server.address);
    std::future::pending().await
}

#[derive(Deserialize, Serialize)]
struct Names<'a> {
    #[serde(borrow, rename = "NodeNames")]
    names: Vec<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Priority<'a> {
    host: &'a str,
    score: u8,
}

async fn answer(request: Request<Incoming>) -> anyhow::Result<Response<Full<Bytes>>> {
    let (head, mut body) = request.into_parts();
    let answer = match head.uri.path().split('/').collect::<Vec<_>>()[1..] {
        ["echo"] => serde_json::to_vec(&serde_json::from_slice::<Names>(&body.collect().await?.to_bytes())?)?,
        ["after", millis, "refuse", node, "filter"] => {
            let body = body.collect().await?.to_bytes();
            let mut passed: Names = serde_json::from_slice(&body)?;
            passed.names.retain(|name| *name != node);
            harness::pace::latency(Duration::from_millis(millis.parse()?)).await;
            serde_json::to_vec(&passed)?
        }
        ["judge", verb] => {
            let body = body.collect().await?.to_bytes();
            let mut asked: Names = serde_json::from_slice(&body)?;
            if verb == "filter" {
                asked.names.retain(|name| !name.ends_with('7'));
                serde_json::to_vec(&asked)?
            } else {
                let score = |host: &str| host.bytes().last().map_or(0, |digit| digit % 10);
                serde_json::to_vec(&Vec::from_iter(
                    asked.names.iter().map(|host| Priority { host, score: score(host) }),
                ))?
            }
        }
        ["drain", _] => {
            while body.frame().await.transpose()?.is_some() {}
            "{}".into()
        }
        _ => anyhow::bail!("no such path"),
    };
    Ok(Response::builder().header("content-type", "application/json").body(answer.into())?)
}
