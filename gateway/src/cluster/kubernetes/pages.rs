//! Lists a kind of object page by page, whatever the size or the shape of any one of them.

use std::time::Duration;

use extenders::objects::{Object, ObjectKind, Text, nullable};
use futures::AsyncReadExt;
use serde::Deserialize;

use super::api::Api;
use crate::{
    cluster::{error::ClusterError, path::ApiPath},
    support::skim::Skim,
};

/// A page past this is asked for again in smaller pieces, as is one that takes too long.
const MAX_PAGE_BYTES: u64 = 16 << 20;
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Pages<'a> {
    api: &'a Api,
    kind: ObjectKind,
    collection: ApiPath,
    size: u64,
    /// None after the last page.
    next: Option<String>,
    /// Where a watch goes on from.
    pub version: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Position {
    resource_version: Text,
    #[serde(deserialize_with = "nullable")]
    r#continue: String,
}

/// One that cannot be decoded becomes an outline, and one with no readable name is left out.
pub fn decode(kind: ObjectKind, json: &[u8]) -> Option<Object> {
    let decoded = Object::decode(kind, json);
    let (object, flaw) = decoded.inspect_err(|error| tracing::warn!(?kind, %error, "skipped an object")).ok()?;
    if let Some(error) = flaw {
        let (namespace, name) = (object.metadata().namespace.as_str(), object.metadata().name.as_str());
        tracing::warn!(
            ?kind,
            namespace,
            name,
            error = format!("{:.200}", error.to_string()),
            "cannot decode an object"
        );
    }
    Some(object)
}

/// Pages set the peak of memory: each is there several times over while it is read, a Device's tenfold.
fn usual_size(kind: ObjectKind) -> u64 {
    match kind {
        ObjectKind::Pod => 100,
        ObjectKind::Device => 16,
        _ => 50,
    }
}

impl<'a> Pages<'a> {
    pub fn new(api: &'a Api, kind: ObjectKind, collection: ApiPath) -> Self {
        Self { api, kind, collection, size: usual_size(kind), next: Some(String::new()), version: Text::default() }
    }

    /// After an error it may be called again, and asks for the same page.
    pub async fn next(&mut self) -> Result<Option<Vec<Object>>, ClusterError> {
        let Some(from) = &self.next else { return Ok(None) };
        let json = loop {
            let limit = if self.size == 1 { u64::MAX } else { MAX_PAGE_BYTES };
            let fetched = self.fetch(from, limit).await;
            let is_too_much = match &fetched {
                Ok(json) => json.len() as u64 == limit,
                Err(error) => matches!(error, ClusterError::Unreachable(_)),
            };
            if !is_too_much {
                break fetched?;
            }
            self.size = self.size.div_ceil(4);
            fetched?;
        };
        if (json.len() as u64) < MAX_PAGE_BYTES / 4 {
            self.size = usual_size(self.kind).min(self.size * 2);
        }
        let (mut position, mut objects) = (Position::default(), Vec::new());
        let page = Skim::document(&json, |key, value| {
            if key.is("metadata") {
                position = value.read()?;
            } else if key.is("items") {
                value.array(|item| item.raw().map(|json| objects.extend(decode(self.kind, json))))?;
            }
            Ok(())
        });
        page.map_err(|error| ClusterError::Unreachable(format!("its list is unreadable: {error}")))?;
        self.next = Some(position.r#continue).filter(|next| !next.is_empty());
        self.version = position.resource_version;
        Ok(Some(objects))
    }

    async fn fetch(&self, from: &str, limit: u64) -> Result<Vec<u8>, ClusterError> {
        let path = self.collection.clone().with_query(&[("limit", &self.size.to_string()), ("continue", from)]);
        let read = async {
            let mut json = Vec::new();
            self.api.open(&path).await?.take(limit).read_to_end(&mut json).await.map_err(kube::Error::ReadEvents)?;
            Ok(json)
        };
        self.api.within(PAGE_TIMEOUT, read).await
    }
}
