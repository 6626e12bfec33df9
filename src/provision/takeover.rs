//! Adopting what a stopped Envoy Gateway left. Adoption is one write: its objects' UIDs go into the
//! record, and from there on they are reconciled like any others.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::{
    detail::Detail,
    observed::Observed,
    pass::Pass,
    record::Record,
    report::{Cause, Failure},
};
use crate::{
    api::{
        Kind, Meta, ObjectKey,
        lenient::{self, or_default},
    },
    client::{self, Client},
    flags::Installation,
    json::digest,
    model::{Blueprint, Problem, ProxyId, keys, reason},
};

/// The name of Envoy Gateway's Lease, and how long to take it to last if it does not say.
const LEASE: &str = "5b9825d2.gateway.envoyproxy.io";
const DEFAULT_LEASE_SECONDS: i64 = 15;

const ACKNOWLEDGEMENT_DIGITS: usize = 12;

/// The value of the annotation that acknowledges exactly these losses.
pub fn acknowledgement(losses: &BTreeSet<&str>) -> String {
    digest(
        losses.iter().copied().collect::<Vec<_>>().join("\n"),
        ACKNOWLEDGEMENT_DIGITS,
    )
}

/// Why a Gateway's owner has to act before its proxy is adopted.
pub fn unacknowledged(gateway: &Meta, losses: &BTreeSet<&str>) -> Option<Problem> {
    let token = acknowledgement(losses);
    if losses.is_empty() || gateway.annotations.get(keys::ACKNOWLEDGE) == Some(&token) {
        return None;
    }
    let list = losses.iter().copied().collect::<Vec<_>>().join("; ");
    let message = format!(
        "annotate Gateway {} with {}={token} to accept that these stop working: {list}",
        gateway.key,
        keys::ACKNOWLEDGE
    );
    Some(Problem::new(reason::TAKEOVER_BLOCKED, message))
}

/// Envoy Gateway's objects for this proxy that the record does not hold yet.
pub fn legacy_objects<'a>(
    installation: &Installation,
    record: &Record,
    observed: &'a [Arc<Observed>],
) -> Vec<&'a Observed> {
    let Some(origin) = installation.take_over_from.as_deref() else {
        return Vec::new();
    };
    if !record.objects.is_empty() {
        return Vec::new();
    }
    // Anyone can put those labels on an object elsewhere.
    let is_its_place = |namespace: &str| {
        namespace == origin
            || matches!(&record.proxy, ProxyId::Gateway(key) if *key.namespace == *namespace)
    };
    observed
        .iter()
        .map(Arc::as_ref)
        .filter(|object| {
            object.is_legacy
                && Kind::GENERATED.contains(&object.kind)
                && is_its_place(&object.key.namespace)
        })
        .collect()
}

/// Enters `objects` in the record, unless the installation could not keep them as they are.
pub fn adopt(
    installation: &Installation,
    blueprint: &Blueprint,
    objects: &[&Observed],
    record: &mut Record,
) -> Result<(), Problem> {
    for object in objects {
        if let Some(message) = why_not_adoptable(installation, blueprint, object) {
            return Err(Problem::new(reason::TAKEOVER_BLOCKED, message));
        }
    }
    let name = adopted_name(installation, blueprint, objects);
    for object in objects {
        // Envoy Gateway also labels a ServiceAccount that it was only told to use.
        let is_the_users = object.kind == Kind::ServiceAccount && *object.key.name != *name;
        if !is_the_users {
            record.claim(object.kind, &object.key, &object.uid);
        }
    }
    record.adopted_as = Some(name);
    Ok(())
}

fn why_not_adoptable(
    installation: &Installation,
    blueprint: &Blueprint,
    object: &Observed,
) -> Option<String> {
    let Observed { kind, key, .. } = object;
    if *key.namespace != *blueprint.namespace {
        return Some(format!(
            "{kind} {key} is not in {}, where this installation puts the proxy; match Envoy Gateway's namespace and proxyNamespace",
            blueprint.namespace
        ));
    }
    let Detail::Service { external_ips, .. } = &object.detail else {
        return None;
    };
    let is_allowed = |ip: &str| {
        ip.parse::<IpAddr>()
            .is_ok_and(|ip| installation.allows_external(&ip))
    };
    let ip = external_ips.iter().find(|ip| !is_allowed(ip))?;
    Some(format!(
        "{kind} {key} would lose the external IP {ip}; add it to the installation's externalIPRanges"
    ))
}

/// Which of its two forms of name Envoy Gateway gave the objects. Users cannot rename its
/// ConfigMap, so that tells; without one, the namespace does.
fn adopted_name(
    installation: &Installation,
    blueprint: &Blueprint,
    objects: &[&Observed],
) -> String {
    let hashed = blueprint.id.hashed_name();
    let plain = blueprint.id.name();
    let has_config_map = |name: &str| {
        objects
            .iter()
            .any(|object| object.kind == Kind::ConfigMap && *object.key.name == *name)
    };
    if has_config_map(&hashed) {
        return hashed;
    }
    let is_beside_gateway = blueprint.gateway_owns
        && installation.take_over_from.as_ref() != Some(&blueprint.namespace);
    if has_config_map(plain) || is_beside_gateway {
        plain.to_owned()
    } else {
        hashed
    }
}

/// Whether nothing of a proxy is left as Envoy Gateway wrote it.
pub(crate) fn is_complete(
    installation: &Installation,
    id: &ProxyId,
    record: Option<&Record>,
    observed: &[Arc<Observed>],
) -> bool {
    let blank = Record::new(id.clone(), String::new());
    let record = record.unwrap_or(&blank);
    legacy_objects(installation, record, observed).is_empty()
        && !observed
            .iter()
            .any(|object| object.is_legacy && record.holds(&object.uid))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec<'a> {
    #[serde(deserialize_with = "or_default")]
    holder_identity: &'a str,
    #[serde(deserialize_with = "or_default")]
    renew_time: &'a str,
    #[serde(deserialize_with = "or_default")]
    lease_duration_seconds: Option<i64>,
}

impl LeaseSpec<'_> {
    fn is_held_at(&self, now: Timestamp) -> bool {
        let Ok(renewed) = self.renew_time.parse::<Timestamp>() else {
            return false;
        };
        let seconds = self.lease_duration_seconds.unwrap_or(DEFAULT_LEASE_SECONDS);
        !self.holder_identity.is_empty()
            && now.duration_since(renewed) < SignedDuration::from_secs(seconds)
    }
}

/// Whether the Lease of the Envoy Gateway in the namespace `origin` is live.
pub(crate) async fn is_running(client: &Client, origin: &str) -> client::Result<bool> {
    let Some(lease) = client
        .get(Kind::Lease, &ObjectKey::new(origin, LEASE))
        .await?
    else {
        return Ok(false);
    };
    let spec: LeaseSpec = lenient::read(&lease["spec"]);
    Ok(spec.is_held_at(Timestamp::now()))
}

impl Pass<'_> {
    /// Adopts the proxy if there is one to adopt. Returns false if provisioning must not go on.
    pub async fn take_over(
        &mut self,
        blueprint: &Blueprint,
        unacknowledged: Option<Problem>,
    ) -> bool {
        match self.try_take_over(blueprint, unacknowledged).await {
            Ok(()) => true,
            Err(failure) => {
                self.report_failure("taking over", failure);
                false
            }
        }
    }

    async fn try_take_over(
        &mut self,
        blueprint: &Blueprint,
        unacknowledged: Option<Problem>,
    ) -> Result<(), Failure> {
        let Some(origin) = self.installation.take_over_from.as_deref() else {
            return Ok(());
        };
        let objects = legacy_objects(self.installation, &self.record, &self.observed);
        let was_never_envoy_gateways = objects.is_empty() && self.record.adopted_as.is_none();
        if was_never_envoy_gateways || blueprint.paused {
            return Ok(());
        }
        // Also after adoption: the two controllers would undo each other's writes.
        if is_running(self.client, origin).await? {
            let message = format!("Envoy Gateway is running: Lease {origin}/{LEASE} is live");
            return Err(Failure::blocked(reason::TAKEOVER_BLOCKED, message));
        }
        if objects.is_empty() {
            return Ok(());
        }
        if let Some(problem) = unacknowledged {
            return Err(Failure::Blocked(problem));
        }
        adopt(self.installation, blueprint, &objects, &mut self.record)
            .map_err(Failure::Blocked)?;
        self.save().await?;
        let message = format!(
            "adopted {} objects from Envoy Gateway",
            self.record.objects.len()
        );
        self.record_event(Kind::Service, Cause::Takeover, message);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn envoy_gateway_runs_until_its_lease_is_released_or_expires() {
        let is_held = |holder: &str, now: &str| {
            let spec = json!({ "holderIdentity": holder, "renewTime": "2030-01-01T00:00:00.000000Z", "leaseDurationSeconds": 30 });
            lenient::read::<LeaseSpec>(&spec).is_held_at(now.parse().unwrap())
        };
        assert!(is_held("pod", "2030-01-01T00:00:29Z"));
        assert!(!is_held("pod", "2030-01-01T00:00:30Z"));
        assert!(!is_held("", "2030-01-01T00:00:01Z"));
    }
}
