//! An agent that differs from koordlet wherever one can: it lists cards on the Node, serves each container
//! by itself, and goes by id.

use extenders::{
    agents::{Agents, BindPlan, GuardedKey, IsHosted, NodeAgent, NodeSource, koordlet::Koordlet},
    model::{
        Amounts, Constraints, ContainerRequest, Demand, Device, DeviceKind, DeviceList, Grant, GrantedDevice,
        Inventory, PerKind, Recipient, Request, RequestError, Rules,
    },
    objects::{Container, FieldError, Pod},
};
use jiff::Timestamp;

pub const SHARE: &str = "example.com/card-percent";
pub const CARDS: &str = "example.com/cards";
pub const RECORD: &str = "example.com/given";

pub const WITH_KOORDLET: Agents = Agents(&[&Koordlet, &ToyAgent]);

struct ToyAgent;

fn percent(ratio: i64) -> Amounts {
    Amounts { ratio, ..Amounts::default() }
}

fn containers(pod: &Pod) -> impl Iterator<Item = (Recipient, &Container)> {
    let init = (0..).zip(&pod.spec.init_containers).map(|(at, container)| match container.restart_policy {
        Some(_) => (Recipient::Sidecar(at), container),
        None => (Recipient::Init(at), container),
    });
    init.chain((0..).map(Recipient::App).zip(&pod.spec.containers))
}

impl NodeAgent for ToyAgent {
    fn name(&self) -> &'static str {
        "toy"
    }

    fn resource_names(&self, kind: DeviceKind) -> &[&'static str] {
        if kind == DeviceKind::Gpu { &[SHARE] } else { &[] }
    }

    fn annotation_domain(&self) -> &'static str {
        "example.com"
    }

    fn guarded_keys(&self) -> &[GuardedKey] {
        &[GuardedKey { name: RECORD, blank: "" }]
    }

    fn inventory(&self, source: NodeSource) -> Option<Result<Inventory, FieldError>> {
        let NodeSource::Node(node) = source else { return None };
        let mut list = DeviceList::default();
        for (minor, id) in (0..).zip(node.metadata.annotation(CARDS)?.split(' ')) {
            list.add(DeviceKind::Gpu, Device::new(id, minor, percent(100))).unwrap();
        }
        Some(Ok(Inventory::new(list)))
    }

    fn request(&self, pod: &Pod, _: IsHosted) -> Result<Option<Request>, RequestError> {
        Ok(Request::new(containers(pod).filter_map(|(recipient, container)| {
            let each = percent(container.resources.amount(SHARE)?.value().ok()?);
            let mut demands = PerKind::default();
            demands[DeviceKind::Gpu] = Some(Demand::new(DeviceKind::Gpu, 1, each, Constraints::default()));
            ContainerRequest::new(recipient, demands, Rules::default())
        })))
    }

    /// The record is an id for each container that has a share.
    fn recorded(&self, pod: &Pod) -> Result<Option<Grant>, FieldError> {
        let Some(ids) = pod.metadata.annotation(RECORD) else { return Ok(None) };
        let shares = containers(pod).filter_map(|(recipient, it)| Some((recipient, it.resources.amount(SHARE)?)));
        let granted = shares.zip(ids.split(' ')).map(|((recipient, share), id)| GrantedDevice {
            recipient,
            kind: DeviceKind::Gpu,
            id: id.into(),
            minor: None,
            amounts: percent(share.value().unwrap()),
            vfs: Box::default(),
            owns_switch: false,
        });
        Ok(Some(Grant { devices: granted.collect(), reservation: None }))
    }

    fn bind_plan(&self, pod: &Pod, grant: &Grant, _: Timestamp) -> BindPlan {
        let id_of = |(recipient, _)| grant.devices.iter().find(|it| it.recipient == recipient).map(|it| &*it.id);
        let ids: Vec<&str> = containers(pod).filter_map(id_of).collect();
        BindPlan { annotations: vec![(RECORD, ids.join(" "))], ..BindPlan::default() }
    }
}
