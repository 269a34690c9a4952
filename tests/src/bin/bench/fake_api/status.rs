//! Refusals, as the API server words them.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    NotFound = 404,
    MethodNotAllowed = 405,
    Conflict = 409,
    Expired = 410,
}

impl Refusal {
    pub fn status(self) -> Value {
        let (code, reason) = (self as u16, format!("{self:?}"));
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason})
    }
}
