//! What both dialects read of a body alike.

use extenders::objects::Pod;

use crate::support::skim::{JsonError, Result, Skim};

/// A pod that a scheduler asks about is unbound, whatever its copy says: Volcano leaves the node
/// name of a discarded placement behind.
pub fn read_pod(json: &[u8]) -> Result<Pod> {
    if json == b"null" {
        return Err(JsonError::Missing("the pod"));
    }
    let mut pod = Pod::from_json(json).map_err(|source| JsonError::Value { at: 0, source })?;
    pod.spec.node_name.clear();
    Ok(pod)
}

/// One text field of an object's metadata, and the object's bytes.
pub fn metadata_field<'a>(object: &mut Skim<'a>, field: &str) -> Result<(&'a str, &'a [u8])> {
    let mut found = "";
    let json = object.object(|key, metadata| {
        if key.is("metadata") {
            metadata.object(|key, value| if key.is(field) { value.name().map(|name| found = name) } else { Ok(()) })?;
        }
        Ok(())
    })?;
    Ok((found, json))
}
