//! Whether a pod's devices are ours to hand out.

use extenders::{
    ledger::{Hosting, Ledger},
    objects::Pod,
};

use crate::cluster::SharedLedger;

/// Who would hand out a pod's devices on the nodes that it may go to.
#[derive(PartialEq)]
pub enum Provider {
    Gateway,
    Vendor,
    /// No node matches it yet.
    Unknown,
}

pub fn provider(ledger: &SharedLedger, hosting: &Hosting, pod: &Pod) -> Provider {
    let request = match hosting.requests(pod) {
        Ok(None) => return Provider::Vendor,
        Ok(Some(request)) if request.is_vendor_only() => request,
        _ => return Provider::Gateway,
    };
    let nodes_of = |ledger: &Ledger| {
        let nodes = ledger.nodes().map(|node| (node.clone(), ledger.leaves_to_vendor(&request, &node.metadata.name)));
        ledger.is_synced().then(|| nodes.collect::<Vec<_>>())
    };
    // The pod's own rules are matched with the ledger free, since they can be costly.
    let Some(nodes) = nodes_of(&ledger.read()) else { return Provider::Gateway };
    let has_match = |of_vendor: bool| {
        let mut nodes = nodes.iter().filter(|(_, is_vendors)| *is_vendors == of_vendor);
        nodes.any(|(node, _)| if pod.is_bound() { node.metadata.name == pod.spec.node_name } else { pod.selects(node) })
    };
    if has_match(false) {
        Provider::Gateway
    } else if has_match(true) {
        Provider::Vendor
    } else {
        Provider::Unknown
    }
}
