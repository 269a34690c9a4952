//! With a token, only its holders are served.

use base64::prelude::*;

use crate::support::fixtures::{self, Fixture, recorded_cluster, roomy};
use crate::support::*;

const TOKEN: &str = "0123456789abcdef-token";

async fn guarded(remotes: impl IntoIterator<Item = Value>) -> Rig {
    Rig::start(with(patient(remotes), json!({"auth": {"token": TOKEN}})), recorded_cluster(roomy)).await
}

fn basic(pair: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

fn wrong_credentials() -> Vec<String> {
    let bearers =
        ["", "wrong", &TOKEN[1..], &format!("{TOKEN}x"), &TOKEN.to_uppercase()].map(|it| format!("Bearer {it}"));
    [bearers, [String::new(), TOKEN.into(), basic(&format!("{TOKEN}:")), basic("user:wrong"), "Basic !".into()]]
        .concat()
}

fn authorized(request: reqwest::RequestBuilder, credential: &str) -> reqwest::RequestBuilder {
    if credential.is_empty() { request } else { request.header("authorization", credential) }
}

async fn replay(rig: &Rig, fixture: &Fixture, credential: &str) -> Answer {
    let request = rig.client.post(rig.url(&fixture.path())).body(fixture.bytes.clone());
    let response = authorized(request, credential).send().await.unwrap();
    // On any other status a scheduler prints its URL, with the credential in it.
    assert_eq!(response.status(), 200, "{}", fixture.name);
    let answer = response.bytes().await.unwrap();
    fixture.release.decode(&fixture.verb, &answer).unwrap_or_else(|why| panic!("{}: {why}: {answer:?}", fixture.name))
}

#[tokio::test]
async fn the_token_works_as_a_bearer_and_as_the_password_of_any_user() {
    let (rig, fixture) = (guarded([]).await, fixtures::named("volcano-v1.15.1/predicate"));
    let passwords = ["volcano", ""].map(|user| basic(&format!("{user}:{TOKEN}")));
    for credential in [[format!("Bearer {TOKEN}"), format!("bearer {TOKEN}")], passwords].concat() {
        assert_eq!(replay(&rig, &fixture, &credential).await, Answer::Yes, "{credential}");
    }
}

#[tokio::test]
async fn without_it_nothing_is_granted_held_or_passed_on() {
    let remote = Remote::start().await;
    let rig = guarded([remote.volcano(&[], "predicate bindTask queueOverused onSessionOpen")]).await;
    for fixture in fixtures::one_of_each_verb() {
        for credential in wrong_credentials() {
            let answer = replay(&rig, &fixture, &credential).await;
            assert!(answer.grants_nothing(&fixture.verb), "{} with {credential:?}: {answer:?}", fixture.name);
            if let Answer::No(_, why) = answer {
                assert_mentions(why, &["credential"]);
            }
        }
    }
    assert_eq!((rig.holders().await.len(), remote.connections()), (0, 0));
    assert!(!rig.process.log().contains(&TOKEN[1..]));
}

#[tokio::test]
async fn a_wrong_token_refuses_nodes_in_the_form_of_each_release() {
    let rig = guarded([]).await;
    for fixture in fixtures::all().iter().filter(|fixture| fixture.verb == "predicate") {
        assert_mentions(replay(&rig, fixture, "Bearer wrong").await.reason(), &["credential"]);
    }
}

#[tokio::test]
async fn operators_need_it_for_everything_but_the_probes() {
    let rig = guarded([]).await;
    let status = async |path: &str, credential: &str| {
        authorized(rig.client.get(rig.url(path)), credential).send().await.unwrap().status()
    };
    for credential in wrong_credentials() {
        for path in ["", "metrics", "api/nodes", "api/nodes/node-0", "api/explain/default/gang-0"] {
            assert_eq!(status(path, &credential).await, 401, "/{path} with {credential:?}");
        }
        assert_eq!([status("healthz", &credential).await, status("readyz", &credential).await], [200; 2]);
    }
    for path in ["metrics", "api/nodes", "api/nodes/node-0", "api/explain/default/gang-0"] {
        assert_eq!(status(path, &basic(&format!("operator:{TOKEN}"))).await, 200, "/{path}");
    }
}

/// A review reaches the peer path as a standby passes on one from beyond loopback.
#[tokio::test]
async fn a_review_from_an_unknown_sender_commits_only_what_a_scheduler_was_offered() {
    let job = created(pod("job").gib(8));
    let rig = Rig::start(json!({"auth": {"token": TOKEN}}), cluster(machines(2, 1), &[&job])).await;
    let is_admitted = async |node: &str| {
        let binding = json!({"metadata": job["metadata"], "target": {"name": node}});
        let review = json!({"request": {"uid": "review", "namespace": "default", "object": binding}});
        let answer: Value = serde_json::from_slice(&rig.send("peer/bindings", review.to_string()).await).unwrap();
        answer["response"]["allowed"] == true
    };
    assert!(!is_admitted("node-0").await);
    rig.caller.predicate(&job, "node-0", &[]).await.unwrap();
    assert!(!is_admitted("node-1").await);
    assert_eq!(rig.holders().await, [""; 0]);

    assert!(is_admitted("node-0").await);
    assert_eq!(rig.gib_used("node-0").await, [8]);
}
