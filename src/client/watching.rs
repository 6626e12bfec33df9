//! The requests that a watch is made of.

use std::time::Duration;

use futures::{StreamExt, stream::BoxStream};
use kube::{
    api::{ListParams, WatchEvent, WatchParams},
    core::Request,
};
use serde_json::Value;

use super::{Client, Error, Result, in_time};
use crate::{
    api::Kind,
    json::{items, text},
};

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

    fn field_selector(&self) -> Option<String> {
        self.name
            .as_ref()
            .map(|name| format!("metadata.name={name}"))
    }
}

pub struct Page {
    pub objects: Vec<Value>,
    /// Where a watch goes on from.
    pub version: String,
    pub next: Option<String>,
}

/// What a custom kind's CRD says, which unlike discovery comes from storage.
#[derive(PartialEq)]
pub enum Definition {
    Absent,
    /// It has none of the versions that we read, or we may not read it.
    Unusable,
    Served,
}

impl Client {
    fn request_for(&self, selection: &Selection) -> Request {
        Request::new(self.collection(
            selection.kind,
            selection.namespace.as_deref().unwrap_or_default(),
        ))
    }

    pub(crate) async fn page(
        &self,
        selection: &Selection,
        continue_token: Option<String>,
    ) -> Result<Page> {
        let parameters = ListParams {
            label_selector: selection.labels.clone(),
            field_selector: selection.field_selector(),
            limit: Some(PAGE),
            continue_token,
            ..ListParams::default()
        };
        let builder = self.request_for(selection);
        let request = if selection.metadata_only {
            builder.list_metadata(&parameters)
        } else {
            builder.list(&parameters)
        };
        self.throttle.wait().await;
        let mut list: Value = in_time(
            self.kube
                .request(request.map_err(kube::Error::BuildRequest)?),
        )
        .await?;
        Ok(Page {
            objects: list
                .get_mut("items")
                .and_then(Value::as_array_mut)
                .map(std::mem::take)
                .unwrap_or_default(),
            version: text(&list, &["metadata", "resourceVersion"]).into(),
            next: Some(text(&list, &["metadata", "continue"]).to_owned())
                .filter(|token| !token.is_empty()),
        })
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
            timeout: Some(lifetime.as_secs() as u32),
            ..WatchParams::default()
        };
        let builder = self.request_for(selection);
        let request = if selection.metadata_only {
            builder.watch_metadata(&parameters, version)
        } else {
            builder.watch(&parameters, version)
        };
        self.throttle.wait().await;
        let events = in_time(
            self.kube
                .request_events(request.map_err(kube::Error::BuildRequest)?),
        )
        .await?;
        Ok(events.map(|event| event.map_err(Error::from)).boxed())
    }

    pub(crate) async fn definition(&self, kind: Kind) -> Result<Definition> {
        let url = format!(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}.{}",
            kind.plural(),
            kind.group()
        );
        let definition = match self.read(&url).await {
            Ok(Some(definition)) => definition,
            Ok(None) => return Ok(Definition::Absent),
            Err(error) if error.code() == 403 => return Ok(Definition::Unusable),
            Err(error) => return Err(error),
        };
        let is_readable = |version: &Value| {
            version["served"] == true && kind.versions().contains(&text(version, &["name"]))
        };
        let is_established =
            |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
        if items(&definition["spec"]["versions"])
            .iter()
            .any(is_readable)
            && items(&definition["status"]["conditions"])
                .iter()
                .any(is_established)
        {
            Ok(Definition::Served)
        } else {
            Ok(Definition::Unusable)
        }
    }
}
