//! A list, one page at a time. kube pages only inside its own watcher, which we do not use.

use kube::{api::ListParams, core::Request};
use serde::Deserialize;
use serde_json::Value;

use super::{error::Result, gate::Client};

/// One answer to a list.
#[derive(Deserialize)]
#[serde(from = "List")]
pub struct Page {
    pub objects: Vec<Value>,
    /// Where a watch goes on from.
    pub version: String,
    /// The token that asks for the next page, if there is one.
    next: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct List {
    items: Option<Vec<Value>>,
    metadata: ListMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    resource_version: String,
    r#continue: Option<String>,
}

impl From<List> for Page {
    fn from(list: List) -> Self {
        Self {
            objects: list.items.unwrap_or_default(),
            version: list.metadata.resource_version,
            // A custom kind's last page has an empty token.
            next: list.metadata.r#continue.filter(|token| !token.is_empty()),
        }
    }
}

pub struct Pages {
    collection: Request,
    /// `None` after the last page.
    parameters: Option<ListParams>,
    metadata_only: bool,
}

impl Pages {
    pub(super) fn new(collection: Request, parameters: ListParams, metadata_only: bool) -> Self {
        Self {
            collection,
            parameters: Some(parameters),
            metadata_only,
        }
    }

    /// There is always a first page.
    pub async fn next(&mut self, client: &Client) -> Result<Option<Page>> {
        let Some(parameters) = self.parameters.take() else {
            return Ok(None);
        };
        let request = if self.metadata_only {
            self.collection.list_metadata(&parameters)?
        } else {
            self.collection.list(&parameters)?
        };
        let page: Page = client.send(request).await?;
        self.parameters = page
            .next
            .as_deref()
            .map(|token| parameters.continue_token(token));
        Ok(Some(page))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_ends_at_a_missing_or_empty_token() {
        let next = |text| serde_json::from_str::<Page>(text).unwrap().next;
        assert_eq!(next(r#"{"items":null,"metadata":{}}"#), None);
        assert_eq!(next(r#"{"items":[],"metadata":{"continue":""}}"#), None);
        assert_eq!(
            next(r#"{"items":[{}],"metadata":{"continue":"more"}}"#),
            Some("more".into())
        );
    }
}
