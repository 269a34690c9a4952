//! Writing JSON piece by piece.

use serde::Serialize;

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    let mut json = Vec::new();
    write_json(&mut json, value);
    json
}

pub fn write_json(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    // Writing to memory fails only for a map whose keys are not text, and we have none.
    serde_json::to_writer(out, value).ok();
}

/// Writes `items` separated by commas, between two fixed pieces of JSON.
pub fn write_list<T>(
    out: &mut Vec<u8>,
    open: &str,
    items: impl IntoIterator<Item = T>,
    close: &str,
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    out.extend_from_slice(open.as_bytes());
    for (at, item) in items.into_iter().enumerate() {
        if at > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.extend_from_slice(close.as_bytes());
}

/// Writes a name that came from `Skim::name`, and so needs no escaping.
pub fn write_name(out: &mut Vec<u8>, name: &str) {
    out.push(b'"');
    out.extend_from_slice(name.as_bytes());
    out.push(b'"');
}

/// An object whose members are already JSON.
pub fn envelope(members: &[(&str, &[u8])]) -> bytes::Bytes {
    let mut out = Vec::new();
    write_list(&mut out, "{", members, "}", |out, (key, json)| {
        [b"\"", key.as_bytes(), b"\":", json].into_iter().for_each(|piece| out.extend_from_slice(piece));
    });
    out.into()
}
