//! The requests that a watch is made of.

use std::time::Duration;

use futures::{StreamExt, stream::BoxStream};
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde_json::Value;

use super::{
    error::{Error, Result},
    gate::Client,
    pages::Pages,
};
use crate::api::Kind;

/// A page is held as JSON, which is many times the size of what is kept of it.
const PAGE: u32 = 50;

/// The objects that a list or a watch is about.
#[derive(Clone)]
pub struct Selection {
    pub kind: Kind,
    /// `None` is all of them.
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub name: Option<String>,
    pub metadata_only: bool,
}

impl Selection {
    pub fn all(kind: Kind, namespace: Option<String>) -> Self {
        Self {
            kind,
            namespace,
            labels: None,
            name: None,
            metadata_only: false,
        }
    }

    fn scope(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    fn field_selector(&self) -> Option<String> {
        self.name
            .as_ref()
            .map(|name| format!("metadata.name={name}"))
    }
}

impl Client {
    pub(crate) fn pages(&self, selection: &Selection) -> Result<Pages> {
        let parameters = ListParams {
            label_selector: selection.labels.clone(),
            field_selector: selection.field_selector(),
            limit: Some(PAGE),
            ..ListParams::default()
        };
        let collection = self.collection(selection.kind, selection.scope())?;
        Ok(Pages::new(collection, parameters, selection.metadata_only))
    }

    /// Returns once the server has accepted the watch. The server ends it after `lifetime`.
    pub(crate) async fn watch(
        &self,
        selection: &Selection,
        version: &str,
        lifetime: Duration,
    ) -> Result<BoxStream<'static, Result<WatchEvent<Value>>>> {
        let parameters = WatchParams {
            label_selector: selection.labels.clone(),
            field_selector: selection.field_selector(),
            timeout: lifetime.as_secs().try_into().ok(),
            ..WatchParams::default()
        };
        let collection = self.collection(selection.kind, selection.scope())?;
        let request = if selection.metadata_only {
            collection.watch_metadata(&parameters, version)?
        } else {
            collection.watch(&parameters, version)?
        };
        let events = self.ungated(self.kube.request_events(request)).await?;
        Ok(events.map(|event| event.map_err(Error::from)).boxed())
    }
}
