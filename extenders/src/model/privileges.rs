//! The ways in which a pod can take more than it is charged for. The operator grants them by namespace.

use super::{kind::DeviceKind, request_error::RequestError};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Privileges {
    pub exclusive_devices: Namespaces,
    pub borrow_reserved: Namespaces,
}

/// Names, of which `*` stands for all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespaces(pub Vec<String>);

impl Namespaces {
    pub const ANY: &str = "*";

    fn contains(&self, namespace: &str) -> bool {
        self.0.iter().any(|listed| listed == namespace || listed == Self::ANY)
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub enum Privilege {
    ExclusiveDevices,
    BorrowReserved,
}

/// Something in a request that needs a privilege.
#[derive(Clone, Debug, Hash)]
pub struct Privileged {
    pub privilege: Privilege,
    pub kind: DeviceKind,
    /// For the user, in the words of their manifest.
    pub what: &'static str,
}

impl Privileges {
    pub fn check(&self, wanted: &[Privileged], namespace: &str) -> Result<(), RequestError> {
        for &Privileged { privilege, kind, what } in wanted {
            let (granted, setting) = match privilege {
                Privilege::ExclusiveDevices => (&self.exclusive_devices, "exclusiveDevices"),
                Privilege::BorrowReserved => (&self.borrow_reserved, "borrowReserved"),
            };
            if !granted.contains(namespace) {
                return Err(RequestError::NotGranted { kind, what, namespace: namespace.into(), setting });
            }
        }
        Ok(())
    }
}
