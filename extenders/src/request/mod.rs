//! Everything about a pod that the choice of devices needs, parsed once.

pub mod admission;
mod demand;
mod hints;
mod privileges;
mod table;

pub use demand::Demand;
pub use hints::{ALLOCATE_HINT, ISOLATION_PROVIDER, JOINT_ALLOCATE, PARTITION_SPEC, PLACEMENT};
pub(crate) use hints::{ExclusivePolicy, Joint, PartitionSpec, Scope};
pub use privileges::{Namespaces, Privileges};
use table::Asked;

use crate::{
    field::FieldError,
    kind::{DeviceKind, GPU_SHARED, PerKind, VENDOR_GPUS},
    objects::{Meta, Pod, Text},
    reservation::Claim,
    strategy::Strategy,
};

#[derive(Clone, Debug)]
pub struct Request {
    demands: PerKind<Option<Demand>>,
    /// Room on enough devices is all that it needs.
    pub(crate) is_plain: bool,
    pub(crate) joint: Option<Joint>,
    pub(crate) partition: Option<PartitionSpec>,
    /// The isolation provider that the node must run.
    pub(crate) isolation: Option<Text>,
    pub(crate) claim: Claim,
    /// Set when the vendor's device plugin could choose its cards: their name, by position in `VENDOR_GPUS`.
    pub(crate) vendor: Option<usize>,
    /// What is left to allocate if the plugin does.
    pub(crate) beside_vendor: Option<Box<Request>>,
    preference: Option<Strategy>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum RequestError {
    #[error(
        "{} is not a valid request: use one vendor name, koordinator.sh/gpu alone, or one of gpu-memory and \
         gpu-memory-ratio with optional gpu-core and gpu.shared",
        names.join(" with ")
    )]
    Combination { kind: DeviceKind, names: Vec<&'static str> },
    #[error("{name}: {value} must be at most 100 or a multiple of 100")]
    NotPercent { name: &'static str, value: i64 },
    #[error("{name}: {value} does not divide evenly over {GPU_SHARED}: {shares}")]
    Uneven { name: &'static str, value: i64, shares: i64 },
    #[error("{name}: {value} over {GPU_SHARED}: {shares} is more than 100 a card")]
    AboveOneCard { name: &'static str, value: i64, shares: i64 },
    #[error("{1}")]
    Field(DeviceKind, FieldError),
    #[error("{1}")]
    Flawed(DeviceKind, String),
    #[error("{what}, so the gateway's operator must first list the namespace {namespace} in privileges.{setting}")]
    NotGranted { kind: DeviceKind, what: &'static str, namespace: Text, setting: &'static str },
}

impl RequestError {
    /// Which extender refuses the request.
    pub fn kind(&self) -> DeviceKind {
        match self {
            Self::Combination { kind, .. }
            | Self::NotGranted { kind, .. }
            | Self::Field(kind, _)
            | Self::Flawed(kind, _) => *kind,
            Self::NotPercent { name, .. } => DeviceKind::of_resource(name).unwrap_or(DeviceKind::Gpu),
            Self::Uneven { .. } | Self::AboveOneCard { .. } => DeviceKind::Gpu,
        }
    }
}

impl Request {
    /// None when the pod asks for no name for which `hosted` is true. Other names are ignored.
    pub fn of(pod: &Pod, hosted: impl Fn(&str) -> bool) -> Result<Option<Self>, RequestError> {
        Self::claiming(pod, hosted, Claim::of)
    }

    pub(crate) fn claiming(
        pod: &Pod,
        hosted: impl Fn(&str) -> bool,
        claim: impl FnOnce(&Meta) -> Result<Claim, FieldError>,
    ) -> Result<Option<Self>, RequestError> {
        let (asked, metadata) = (totals(pod, hosted)?, &pod.metadata);
        let mut demands = PerKind::<Option<Demand>>::default();
        let mut kinds = DeviceKind::ALL.into_iter().filter(|&kind| !asked[kind].0.is_empty());
        if let Some((kind, flaw)) = kinds.clone().next().zip(pod.flaw.as_ref()) {
            return Err(RequestError::Flawed(kind, flaw.to_string()));
        }
        for kind in kinds.clone() {
            demands[kind] = Some(Demand::new(kind, &asked[kind], metadata)?);
        }
        let Some(first) = kinds.next() else { return Ok(None) };
        let fault = |error| RequestError::Field(first, error);

        let (cards, nics) = (demands[DeviceKind::Gpu].as_ref(), demands[DeviceKind::Rdma].as_ref());
        let joinable = cards.is_some() && nics.is_some_and(|nics| !nics.takes_all());
        let joint = Joint::of(metadata).map_err(fault)?.filter(|_| joinable);
        let partition = PartitionSpec::of(metadata).map_err(fault)?.filter(|_| cards.is_some_and(|it| !it.is_share()));
        let provider = metadata.label(ISOLATION_PROVIDER).filter(|provider| !provider.is_empty());
        let isolation = provider.filter(|_| cards.is_some_and(Demand::is_share)).map(Text::from);
        let claim = claim(metadata).map_err(fault)?;

        let takes_any_cards = cards.is_none_or(Demand::is_plain)
            && joint != Some(Joint::SamePCIe)
            && partition.is_none()
            && isolation.is_none()
            && claim.is_content_with_the_node();
        let is_plain = takes_any_cards && nics.is_none_or(Demand::is_plain);
        let vendor = VENDOR_GPUS.iter().position(|name| takes_any_cards && asked[DeviceKind::Gpu].get(name) > 0);
        let preference = hints::preference(metadata).map_err(fault)?;
        let mut request =
            Self { demands, is_plain, joint, partition, isolation, claim, vendor, beside_vendor: None, preference };
        if vendor.is_some() && request.demands[DeviceKind::Rdma].is_some() {
            let mut nics = Self { joint: None, vendor: None, ..request.clone() };
            nics.demands[DeviceKind::Gpu] = None;
            request.beside_vendor = Some(Box::new(nics));
        }
        Ok(Some(request))
    }

    pub fn demand(&self, kind: DeviceKind) -> Option<&Demand> {
        self.demands[kind].as_ref()
    }

    /// One or more, cards first.
    pub fn demands(&self) -> impl Iterator<Item = &Demand> + Clone {
        DeviceKind::ALL.into_iter().filter_map(|kind| self.demand(kind))
    }

    /// The kind to blame for a refusal that concerns the whole request.
    pub fn first_kind(&self) -> DeviceKind {
        self.demands().next().map_or(DeviceKind::Gpu, |demand| demand.kind)
    }

    /// Only whole-card vendor names, with no hints or reservation affinity: the vendor's plugin can serve it alone.
    pub fn is_vendor_only(&self) -> bool {
        self.vendor.is_some() && self.beside_vendor.is_none()
    }

    /// The strategy that the pod asks for in place of the configured one.
    pub fn preference(&self) -> Option<Strategy> {
        self.preference
    }
}

fn totals(pod: &Pod, hosted: impl Fn(&str) -> bool) -> Result<PerKind<Asked>, RequestError> {
    let is_ours = |name: &str| DeviceKind::of_resource(name).is_some() && hosted(name);
    let mut asked = PerKind::<Asked>::default();
    if !pod.resource_names().chain(pod.spec.overhead.keys()).any(is_ours) {
        return Ok(asked);
    }
    let pod = admission::in_one_style(pod, is_ours);
    let named: Vec<&str> = pod.resource_names().chain(pod.spec.overhead.keys()).collect();
    for kind in DeviceKind::ALL {
        for &name in kind.resource_names().iter().filter(|name| named.contains(name)) {
            let amount = pod.request(name).map_err(|error| RequestError::Field(kind, FieldError::new(name, error)))?;
            if amount > 0 {
                asked[kind].0.push((name, amount));
            }
        }
    }
    Ok(asked)
}
