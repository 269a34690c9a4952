//! Nodes on which someone else hands out devices too.

use crate::support::*;

const AMD: &str = "amd.com/gpu";

fn running(name: &str, resource: &str, node: &str) -> Value {
    created(pod(name).asks(resource, 1).on(node))
}

#[tokio::test]
async fn cards_that_another_system_has_handed_out_are_not_granted_again() {
    let foreign = ["volcano.sh/vgpu-number", "nvidia.com/mig-1g.10gb", "nvidia.com/gpu.shared", "aliyun.com/gpu-mem"];
    for resource in foreign {
        let rig = Rig::start(json!({}), cluster(machines(1, 2), &[&running("theirs", resource, "node-0")])).await;
        let filtered = rig.filter(&created(pod("job").gib(1)), &["node-0"]).await;
        assert_mentions(&filtered.retryable["node-0"], &["theirs", resource]);
    }
    let rig = Rig::start(json!({}), cluster(machines(1, 2), &[&running("other", FPGA, "node-0")])).await;
    rig.caller.place(&created(pod("job").gib(1)), "node-0").await;
}

#[tokio::test]
async fn a_device_that_lists_no_card_leaves_the_nodes_gpus_to_their_vendor() {
    for (vendor, nics) in [(NVIDIA, 0), (AMD, 0), (AMD, 1)] {
        let host = machine("node-0", 0).nics(nics, 0).offers(vendor, 4);
        let rig = Rig::start(json!({}), vec![host.node(), host.device(), running("first", vendor, "node-0")]).await;
        let job = created(pod("job").asks(vendor, 1).asks(RDMA, nics * 100));
        assert_eq!(rig.filter(&job, &["node-0"]).await.passed, ["node-0"], "{vendor} with {nics} NICs");
        rig.bind(&job, "node-0").await.unwrap();
    }
}

#[tokio::test]
async fn with_rdma_left_to_others_their_pods_close_nothing() {
    let objects = cluster([machine("node-0", 1).nics(1, 0)], &[&running("theirs", RDMA, "node-0")]);
    let rig = Rig::start(json!({"extenders": [{"urlPrefix": "hosted://gpu-share"}]}), objects).await;
    assert_eq!(rig.filter(&created(pod("job").gib(1)), &["node-0"]).await.passed, ["node-0"]);
}

#[tokio::test]
async fn the_gpu_model_is_read_from_the_device_when_nothing_copies_it_to_the_node() {
    let honors = json!({"metadata": {"labels": {"node.koordinator.sh/gpu-partition-policy": "Honor"}}});
    let (host, labels) = (machine("node-0", 8).with(honors), json!({"node.koordinator.sh/gpu-model": "H800"}));
    let rig =
        Rig::start(json!({}), vec![host.node(), with(host.device(), json!({"metadata": {"labels": labels}}))]).await;
    let filtered = rig.filter(&created(pod("three").asks(GPU, 300)), &["node-0"]).await;
    assert_mentions(format!("{:?}", filtered.unresolvable), &["no GPU partition of 3 cards"]);
}
