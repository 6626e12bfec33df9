//! Under compatibility a borrowed ServiceAccount has its proxy's labels, as with Envoy Gateway. No
//! label that it has is ever replaced, and those that we add come off when the proxy is done with it.

use serde_json::{Map, Value, json};

use super::{pass::Pass, report::Failure};
use crate::{
    api::{Kind, Metadata, ObjectKey},
    client::Mode,
    json::annotation,
    model::{ProxyId, keys, label_value},
};

impl Pass<'_> {
    pub(super) async fn label_borrowed(&self, live: &Value) -> Result<(), Failure> {
        let (installation, id) = (self.installation, &self.record.proxy);
        let is_free = annotation(live, keys::BORROWED_BY).is_empty()
            && ProxyId::of(live).is_none_or(|labelled| labelled == *id);
        // By a shortened name, the watch would not show the account as this proxy's.
        let fits_a_label = label_value(id.name()) == id.name();
        if !(installation.compatibility.labels_all_as_pods() && is_free && fits_a_label) {
            return Ok(());
        }
        let present = &live["metadata"]["labels"];
        let mut missing = id.labels();
        missing.insert(
            keys::MANAGED_BY.into(),
            installation.pods_managed_by.clone(),
        );
        missing.retain(|key, value| present[key] != *value);
        if missing.is_empty() || missing.keys().any(|key| !present[key].is_null()) {
            return Ok(());
        }
        let added: Vec<_> = missing.keys().map(String::as_str).collect();
        let marks =
            json!({ keys::BORROWED_BY: installation.id(), keys::ADDED_LABELS: added.join(",") });
        self.patch_account(live, json!(missing), marks).await
    }

    /// Of all but the account that is `in_use`.
    pub(super) async fn unlabel_borrowed(&self, in_use: Option<&ObjectKey>) -> Result<(), Failure> {
        for account in self.observed.iter().filter(|object| object.is_borrowed) {
            if Some(&account.key) != in_use
                && let Some(live) = self.client.get(Kind::ServiceAccount, &account.key).await?
                && annotation(&live, keys::BORROWED_BY) == self.installation.id()
                && ProxyId::of(&live).as_ref() == Some(&self.record.proxy)
            {
                let added = annotation(&live, keys::ADDED_LABELS).split_terminator(',');
                let removals: Map<_, _> = added.map(|key| (key.into(), Value::Null)).collect();
                let marks = json!({ keys::BORROWED_BY: null, keys::ADDED_LABELS: null });
                self.patch_account(&live, removals.into(), marks).await?;
            }
        }
        Ok(())
    }

    async fn patch_account(
        &self,
        live: &Value,
        labels: Value,
        annotations: Value,
    ) -> Result<(), Failure> {
        let patch = json!({ "metadata": {
            "resourceVersion": Metadata::of(live).version(),
            "labels": labels,
            "annotations": annotations,
        }});
        let key = ObjectKey::of(live);
        self.client
            .patch(Kind::ServiceAccount, &key, &patch, Mode::Write)
            .await?;
        Ok(())
    }
}
