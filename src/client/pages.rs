//! A list, one object at a time. kube pages only inside its own watcher, which we do not use.

use futures::{AsyncBufReadExt, TryFutureExt};
use kube::{api::ListParams, core::Request};
use serde::Deserialize;
use serde_json::Value;

use super::{
    error::{Error, Result},
    gate::{Body, Client, with_timeout},
    splitter::Splitter,
    tree::Omit,
    turns::Pace,
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    metadata: ListMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    resource_version: String,
    r#continue: Option<String>,
}

impl ListMetadata {
    fn of(envelope: &[u8]) -> Result<Self> {
        let envelope: Envelope = serde_json::from_slice(envelope).map_err(Error::garbled)?;
        Ok(envelope.metadata)
    }

    /// What asks for the next page, if there is one. A custom kind's last page has an empty token.
    fn token(&self) -> Option<&str> {
        self.r#continue.as_deref().filter(|token| !token.is_empty())
    }
}

/// One answer to a list, as it arrives.
struct Page {
    body: Body,
    splitter: Splitter,
}

impl Page {
    async fn next_item(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            let bytes = with_timeout(self.body.fill_buf().map_err(Error::garbled)).await?;
            if bytes.is_empty() {
                return Ok(None);
            }
            let (taken, item) = self.splitter.feed(bytes);
            self.body.consume_unpin(taken);
            if item.is_some() {
                return Ok(item);
            }
        }
    }
}

pub struct Pages {
    collection: Request,
    parameters: ListParams,
    metadata_only: bool,
    omit: Omit,
    page: Option<Page>,
    is_finished: bool,
    version: String,
    pace: Pace,
}

impl Pages {
    pub(super) fn new(
        collection: Request,
        parameters: ListParams,
        metadata_only: bool,
        omit: Omit,
    ) -> Self {
        Self {
            collection,
            parameters,
            metadata_only,
            omit,
            page: None,
            is_finished: false,
            version: String::new(),
            pace: Pace::start(),
        }
    }

    pub async fn next(&mut self, client: &Client) -> Result<Option<Value>> {
        self.pace.between_objects().await;
        while !self.is_finished {
            let mut page = match self.page.take() {
                Some(page) => page,
                None => self.open(client).await?,
            };
            if let Some(item) = page.next_item().await? {
                self.page = Some(page);
                return client.decoder(self.omit).decode(&item).await.map(Some);
            }
            let metadata = ListMetadata::of(page.splitter.envelope())?;
            self.is_finished = metadata.token().is_none();
            self.parameters.continue_token = metadata.token().map(str::to_owned);
            self.version = metadata.resource_version;
        }
        Ok(None)
    }

    pub async fn collect(mut self, client: &Client) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        while let Some(object) = self.next(client).await? {
            all.push(object);
        }
        Ok(all)
    }

    /// Where a watch goes on from. The objects that have not been asked for are skipped.
    pub async fn into_version(mut self, client: &Client) -> Result<String> {
        if self.is_finished {
            return Ok(self.version);
        }
        self.parameters.limit = Some(1);
        let mut page = self.open(client).await?;
        while page.next_item().await?.is_some() {}
        Ok(ListMetadata::of(page.splitter.envelope())?.resource_version)
    }

    async fn open(&mut self, client: &Client) -> Result<Page> {
        let request = if self.metadata_only {
            self.collection.list_metadata(&self.parameters)?
        } else {
            self.collection.list(&self.parameters)?
        };
        Ok(Page {
            body: client.stream(request).await?,
            splitter: Splitter::default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_ends_at_a_missing_or_empty_token() {
        let next = |text: &str| {
            let metadata = ListMetadata::of(text.as_bytes()).unwrap();
            metadata.token().map(str::to_owned)
        };
        assert_eq!(next(r#"{"items":null,"metadata":{}}"#), None);
        assert_eq!(next(r#"{"items":[],"metadata":{"continue":""}}"#), None);
        assert_eq!(
            next(r#"{"items":[{}],"metadata":{"continue":"more"}}"#),
            Some("more".into())
        );
    }
}
