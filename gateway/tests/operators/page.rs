use crate::{
    common::{assert_has, node, running, share},
    support::{Gateway, Recorder, crowded_cluster, needs_both_extenders, with_remote},
};

#[tokio::test]
async fn the_page_shows_cards_waiting_pods_and_extender_health() {
    let broken = Recorder::start(Some("not JSON".into())).await;
    let gateway = Gateway::configured(crowded_cluster(), &with_remote(&broken.url), &[]);
    assert_has(&gateway.get("/").await, &["not called yet", "no scheduler has asked", "on gpu-2 card 1"]);

    gateway.filter(&needs_both_extenders()).await;
    let expected = ["card 1: 70%", "closed to new device pods", "last refused by http://", "failing: unusable"];
    assert_has(&gateway.get("/").await, &expected);
    assert_has(&gateway.get("/?node=gpu-2").await, &["70Gi/100Gi", "ml/c"]);
    assert_has(&gateway.get("/?pod=ml%2Flarge").await, &["on gpu-2 card 1"]);
}

#[tokio::test]
async fn a_large_cluster_is_paged_and_filtered() {
    let nodes = (0..100).flat_map(|n| node(&format!("n{n:03}"), 1));
    let gateway = Gateway::start(nodes.chain([running("Trainer", "n077", 0, 50)]).collect());
    let cases = [
        ("", 48),
        ("?page=3", 4),
        ("?page=18446744073709551615", 4),
        ("?page=-1&show=nonsense", 48),
        ("?q=N09", 10),
        ("?q=trainer", 1),
        ("?show=partial", 1),
        ("?show=closed", 0),
    ];
    for (query, tiles) in cases {
        assert_eq!(gateway.get(&format!("/{query}")).await.matches("<a class=\"tile").count(), tiles, "{query}");
    }
    assert_has(&gateway.get("/").await, &["title=\"n077: 50%\"", "page 1 of 3"]);
}

#[tokio::test]
async fn hostile_names_stay_text() {
    let name = "\"><img src=x onerror=alert(1)>";
    let encoded: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
    let mut objects = [&node(name, 1)[..], &[running(&format!("{name}1"), name, 0, 90), share(name, 70)]].concat();
    objects[0]["metadata"]["labels"]["node.koordinator.sh/gpu-model"] = name.into();
    let gateway = Gateway::start(objects);
    for query in ["q=", "node=", "node=missing", "pod=ml/", "pod=missing/"] {
        let page = gateway.get(&format!("/?{query}{encoded}")).await;
        assert_has(&page, &["&quot;&gt;&lt;img src=x", "default-src 'none'"]);
        assert!(!page.contains("<img"), "{page}");
    }
}
