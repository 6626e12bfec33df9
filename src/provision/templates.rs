//! The bootstraps and accounts of earlier pod templates, which stay while any pod uses them.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{observed::Observed, record::Record};
use crate::{
    api::{ObjectKey, lenient},
    render,
};

impl Record {
    pub(super) fn add_service_account(&mut self, account: &ObjectKey) {
        if !self.service_accounts.contains(account) {
            self.service_accounts.push(account.clone());
        }
    }

    /// Makes `key` the current bootstrap, and keeps those in the live ConfigMap that it supersedes.
    pub(super) fn switch_bootstrap(&mut self, key: &str, config_map: Option<&Value>) {
        if let Some(config_map) = config_map {
            let files: BTreeMap<String, String> = lenient::read(&config_map["data"]);
            for (name, content) in files {
                // The name is the content's hash, so an edited bootstrap is not kept.
                if render::bootstrap_key(&content) == name {
                    self.older_bootstraps.insert(name, content);
                }
            }
        }
        self.older_bootstraps.remove(key);
        key.clone_into(&mut self.bootstrap);
    }

    /// Drops the older bootstraps, and the accounts other than the current, that nothing uses.
    pub(super) fn forget_unused_templates(
        &mut self,
        current_account: &ObjectKey,
        observed: &[Arc<Observed>],
    ) {
        self.older_bootstraps.retain(|key, _| {
            observed
                .iter()
                .any(|object| object.bootstrap.as_deref() == Some(key))
        });
        self.service_accounts.retain(|account| {
            account == current_account || observed.iter().any(|pod| pod.runs_as(account))
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::Kind,
        model::{ProxyId, keys},
        provision::observed::sample,
    };

    fn record() -> Record {
        Record::new(ProxyId::Fleet("class".into()), "owner".into())
    }

    #[test]
    fn a_superseded_bootstrap_is_kept_unless_it_was_edited() {
        let [old, edited, new] = ["old", "edited", "new"].map(render::bootstrap_key);
        let live = json!({ "data": { &old: "old", &edited: "other", &new: "new", "ca.crt": "" } });
        let mut record = record();
        record.switch_bootstrap(&new, Some(&live));
        assert_eq!(record.bootstrap, new);
        assert_eq!(record.older_bootstraps, [(old, "old".into())].into());
    }

    #[test]
    fn a_bootstrap_and_an_account_stay_as_long_as_a_pod_uses_them() {
        let [current, used, unused] =
            ["current", "used", "unused"].map(|name| ObjectKey::new("ns", name));
        let mut record = record();
        record.service_accounts = vec![unused, used.clone(), current.clone()];
        record.older_bootstraps = ["used", "unused"]
            .map(|key| (key.into(), String::new()))
            .into();
        let pod = json!({
            "metadata": { "annotations": { keys::BOOTSTRAP: "used" } },
            "spec": { "serviceAccountName": "used" },
        });
        record.forget_unused_templates(&current, &[sample(Kind::Pod, "pod", &pod)]);
        assert_eq!(record.service_accounts, [used, current]);
        assert!(record.older_bootstraps.keys().eq(["used"]));
    }
}
