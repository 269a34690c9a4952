//! From a pod to a request, and through admission.

use extenders::{
    agents::{Agents, NodeAgent, koordlet::Koordlet},
    model::{
        DeviceKind::{Gpu, Rdma},
        RequestError, Strategy,
    },
    objects::Pod,
};
use serde_json::{Value, json};

use crate::support::*;

fn wants(pod: Pod) -> String {
    match Agents::INSTALLED.requests(&pod, &|_| true) {
        Ok(request) => {
            request.iter().flat_map(|it| it.demands()).map(|it| it.to_string()).collect::<Vec<_>>().join(", ")
        }
        Err(error) => error.to_string(),
    }
}

fn mutated(pod: Value) -> Pod {
    let mut pod: Pod = read(pod);
    Koordlet.mutate(&mut pod, &|_| true);
    let once = format!("{pod:?}");
    Koordlet.mutate(&mut pod, &|_| true);
    assert_eq!(format!("{pod:?}"), once, "a second pass must change nothing");
    pod
}

fn admit(pod: Value) -> Result<Vec<String>, RequestError> {
    Agents::INSTALLED.validate(&mutated(pod), &|_| true)
}

fn staged(init: &[Value], containers: &[&str]) -> Value {
    json!({"spec": {"initContainers": init, "containers": Vec::from_iter(containers.iter().map(|it| container(it)))}})
}

fn sidecar(limits: &str) -> Value {
    with(container(limits), json!({"restartPolicy": "Always"}))
}

#[test]
fn each_combination_is_split_over_devices() {
    for (limits, expected) in [
        ("cpu=1 gpu=0", ""),
        ("nvidia.com/gpu=2", "2 whole cards"),
        ("dcu.com/gpu=1 rdma=200", "a whole card, 2 whole NICs"),
        ("gpu=70", "70% of a card"),
        ("gpu=300", "3 whole cards"),
        ("gpu-memory-ratio=200 gpu-core=100", "2 whole cards with 50% compute"),
        ("gpu-memory=8Gi", "8Gi of a card"),
        ("gpu-memory=1536Mi gpu-core=10", "1.5Gi of a card with 10% compute"),
        ("gpu.shared=2 gpu-memory-ratio=150 gpu-core=150", "75% of each of 2 cards"),
        ("gpu.shared=4 gpu-memory=16Gi", "4Gi of each of 4 cards"),
        ("kubernetes.io/gpu=40 kubernetes.io/rdma=1", "40% of a card, 1% of a NIC"),
        ("kubernetes.io/gpu=40 gpu=60", "60% of a card"),
    ] {
        assert_eq!(wants(read(pod(limits))), expected, "{limits}");
    }
}

#[test]
fn invalid_requests_name_the_resource_and_the_extender() {
    for (limits, kind, expected) in [
        ("gpu-core=50", Gpu, "koordinator.sh/gpu-core is not a valid request"),
        ("gpu-memory=1Gi gpu-memory-ratio=5", Gpu, "gpu-memory with koordinator.sh/gpu-memory-ratio is not"),
        ("nvidia.com/gpu=1 amd.com/gpu=1", Gpu, "nvidia.com/gpu with amd.com/gpu is not"),
        ("gpu=150", Gpu, "koordinator.sh/gpu: 150 must be at most 100 or a multiple of 100"),
        ("gpu=50 rdma=101", Rdma, "koordinator.sh/rdma: 101 must be"),
        ("gpu.shared=2 gpu-memory-ratio=51", Gpu, "51 does not divide evenly"),
        ("gpu.shared=3 gpu-memory=2", Gpu, "2 does not divide evenly"),
        ("gpu.shared=2 gpu-memory-ratio=400", Gpu, "more than 100 a card"),
        ("gpu-memory=8GB", Gpu, "koordinator.sh/gpu-memory: \"8GB\" is not a quantity"),
        ("rdma=-1", Rdma, "is negative"),
    ] {
        let error = Agents::INSTALLED.requests(&read(pod(limits)), &|_| true).unwrap_err();
        assert!(error.to_string().contains(expected), "{limits}: {error}");
        assert_eq!(error.kind(), kind, "{limits}");
    }
}

#[test]
fn names_that_are_not_hosted_are_ignored() {
    let pod = read(pod("nvidia.com/gpu=1 gpu-core=bad rdma=1"));
    let request = Koordlet.request(&pod, &|name| Agents::INSTALLED.kind_of(name) == Some(Rdma)).unwrap().unwrap();
    assert!(request.demand(Gpu).is_none() && request.demand(Rdma).is_some());
    assert!(Koordlet.request(&pod, &|_| false).unwrap().is_none());
}

#[test]
fn init_containers_peak_and_sidecars_add_with_or_without_the_webhook() {
    let init = container("gpu-memory=10Gi");
    for (pod, expected) in [
        (staged(&[init.clone(), init.clone(), init], &["gpu-memory=4Gi"]), "10Gi of a card"),
        (staged(&[sidecar("gpu-memory=4Gi")], &["gpu-memory=4Gi"]), "8Gi of a card"),
        (staged(&[container("gpu=50")], &["cpu=1", "gpu=30"]), "50% of a card"),
        (staged(&[sidecar("gpu=20"), container("gpu=50")], &["gpu=30"]), "70% of a card"),
        (staged(&[container("gpu=200")], &["gpu=30"]), "2 whole cards"),
    ] {
        assert_eq!(wants(read(pod.clone())), expected);
        assert_eq!(wants(mutated(pod)), expected);
    }
}

#[test]
fn containers_share_one_allocation_and_admission_says_so() {
    let pod = staged(&[container("cpu=1")], &["cpu=1", "gpu-memory=2Gi", "gpu-memory=6Gi"]);
    assert_eq!(wants(read(pod.clone())), "8Gi of a card");
    assert_eq!(wants(mutated(pod)), "8Gi of a card");
    let warning = "2 containers ask for GPU shares, and all use one allocation: 60% of each of 2 cards";
    assert_eq!(admit(staged(&[], &["gpu=50", "gpu=70"])).unwrap(), [warning]);
}

#[test]
fn admission_refuses_what_can_never_run() {
    for (pod, expected) in [
        (pod("gpu=101"), "more than 100 a card"),
        (pod("gpu=0"), "must be more than 0"),
        (pod("gpu.shared=0 gpu-memory-ratio=50"), "koordinator.sh/gpu.shared: must be more than 0"),
        (pod("nvidia.com/gpu=65"), "a node has at most 64"),
        (pod("nvidia.com/gpu=9e18"), "a node has at most 64"),
        (staged(&[container("gpu-core=200 gpu-memory=1Gi")], &["cpu=1"]), "200 on one card is more than 100"),
        (hinted(pod("rdma=1"), json!({"rdma": null})), "device-allocate-hint: rdma: invalid type: null"),
    ] {
        let error = admit(pod).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(admit(pod("gpu-core=200 gpu-memory=16Gi rdma=100")), Ok(vec![]));
}

#[test]
fn admission_warns_of_hints_that_do_nothing() {
    let hints = json!({
        "gpu": {"allocateStrategy": "ApplyForAll"},
        "rdma": {"requiredTopologyScope": "PCIe", "exclusivePolicy": "DeviceLevel"},
    });
    let warnings = admit(hinted(pod("gpu=50 rdma=1"), hints)).unwrap();
    let fields: Vec<_> = warnings.iter().map(|warning| warning.split(' ').nth(1).unwrap()).collect();
    assert_eq!(fields, ["gpu.allocateStrategy", "rdma.requiredTopologyScope", "rdma.exclusivePolicy"]);
}

#[test]
fn a_malformed_annotation_names_its_field() {
    let expression = |operator| json!({"matchExpressions": [{"key": "fabric", "operator": operator}]});
    let terms = json!({"reservationSelectorTerms": [expression("Is")]});
    for (key, value, expected) in [
        ("device-allocate-hint", json!({"rdma": {"vfselector": {}}}), "rdma.vfselector: unknown field"),
        ("device-allocate-hint", json!({"rdma": {"selector": {"fabric": "roce"}}}), "rdma.selector.fabric: unknown"),
        ("device-allocate-hint", json!({"rdma": {"selector": expression("in")}}), "unknown operator"),
        ("device-allocate-hint", json!({"rdma": {"vfSelector": expression("In")}}), "needs values"),
        ("device-allocate-hint", json!({"rdma": {"allocateStrategy": "All"}}), "rdma.allocateStrategy: unknown"),
        ("device-allocate-hint", json!({"gpu": {"requiredTopologyScope": "Device"}}), "can never be met"),
        ("device-joint-allocate", json!({"requiredScope": "samepcie"}), "requiredScope: unknown variant"),
        ("gpu-partition-spec", json!({"ringBusBandwidth": "fast"}), "ringBusBandwidth: \"fast\" is not"),
        ("reservation-affinity", json!({"name": 7}), "name: invalid type"),
        ("reservation-affinity", json!({"requiredDuringSchedulingIgnoredDuringExecution": terms}), "unknown operator"),
    ] {
        let message = wants(read(annotated(pod("gpu=100 rdma=1"), key, value)));
        assert!(message.contains(key) && message.contains(expected), "{message}");
    }
}

#[test]
fn annotations_are_read_as_people_type_them_and_within_limits() {
    let typed = |text: String| {
        let annotations = json!({"scheduling.koordinator.sh/device-allocate-hint": text});
        wants(read(with(pod("rdma=2"), json!({"metadata": {"annotations": annotations}}))))
    };
    let spaced = "\u{feff} {\r\n \"RDMA\": {\"allocateStrategy\": \"RequestsAsCount\", \"selector\": null}}\r\n";
    assert_eq!(typed(spaced.into()), "1% of each of 2 NICs");
    assert_eq!(typed("\n".into()), "2% of a NIC");
    assert!(typed("{} x".into()).contains("trailing characters"));
    assert!(typed("[".repeat(30_000)).contains("invalid type"));
    assert!(typed("x".repeat(33_000)).contains("32768"));
}

#[test]
fn a_pod_may_state_its_own_placement() {
    let placed =
        |value| with(pod("gpu=10"), json!({"metadata": {"annotations": {"extender-gateway.io/placement": value}}}));
    assert_eq!(request(&placed("Pack")).preference, Some(Strategy::MostAllocated));
    assert_eq!(request(&placed("spread")).preference, Some(Strategy::LeastAllocated));
    assert_eq!(request(&pod("gpu=10")).preference, None);
    assert_eq!(wants(read(placed("tight"))), "extender-gateway.io/placement: must be pack or spread, not \"tight\"");
}

#[test]
fn only_bare_vendor_requests_can_be_left_to_the_vendor() {
    let vendor = || pod("nvidia.com/gpu=2");
    assert!(request(&vendor()).is_vendor_only());
    for pod in [
        pod("gpu=200"),
        pod("nvidia.com/gpu=2 rdma=1"),
        hinted(vendor(), json!({"gpu": {"requiredTopologyScope": "PCIe"}})),
        annotated(vendor(), "gpu-partition-spec", json!({})),
        annotated(vendor(), "reservation-affinity", json!({"name": "a"})),
    ] {
        assert!(!request(&pod).is_vendor_only(), "{pod}");
    }
}
