//! A fleet's objects of one kind, made as they are read. They never change.

use harness::prelude::*;

use super::kind::Kind;
use crate::fleet::{Fleet, Host, LAYOUTS};

/// Stands for a node's id in the text of its objects.
const ANY_ID: &str = "@@@@@";

/// The objects of the first [`LAYOUTS`] nodes are kept as text, and the rest are made from them.
pub struct Templates {
    /// Each with the index of its node.
    texts: Vec<(usize, String)>,
    pub length: usize,
}

impl Templates {
    pub fn new(fleet: Fleet, kind: Kind) -> Self {
        let mut texts = Vec::new();
        for (index, mut host) in fleet.hosts().take(LAYOUTS).enumerate() {
            host.id = ANY_ID.into();
            texts.extend(objects_of(&host, kind).iter().map(|object| (index, object.to_string())));
        }
        Self { length: texts.len() * fleet.nodes / LAYOUTS, texts }
    }

    pub fn at(&self, position: usize) -> String {
        let (index, text) = &self.texts[position % self.texts.len()];
        text.replace(ANY_ID, &format!("{:05}", position / self.texts.len() * LAYOUTS + index))
    }

    /// For a kind of which a node has at most one, with a name that ends in the node's id.
    pub fn named(&self, wanted: &str) -> Option<Value> {
        let id = wanted.rsplit('-').next()?;
        let layout = id.parse::<usize>().ok()? % LAYOUTS;
        let (_, text) = self.texts.iter().find(|(index, _)| *index == layout)?;
        serde_json::from_str(&text.replace(ANY_ID, id)).ok().filter(|object| name(object) == wanted)
    }
}

fn objects_of(host: &Host, kind: Kind) -> Vec<Value> {
    match kind {
        Kind::Node => vec![host.machine().node()],
        Kind::Device => {
            let mut device = host.machine().device();
            merge(&mut device["metadata"], json!({"uid": format!("device-{}", host.id), "resourceVersion": "1"}));
            vec![device]
        }
        Kind::Pod => host.residents(),
        Kind::Reservation => Vec::from_iter(host.reservation()),
        Kind::PodGroup => Vec::new(),
    }
}
