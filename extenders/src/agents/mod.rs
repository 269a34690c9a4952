//! The node agents, which hand devices to containers. Only an agent's own module knows its names and formats.

mod decode;
mod installed;
pub mod koordlet;
mod node_agent;
mod requests;

pub use self::{
    installed::Agents,
    node_agent::{BindPlan, GuardedKey, IsHosted, NodeAgent, NodeLock, NodeSource},
    requests::{AgentId, Requests},
};
