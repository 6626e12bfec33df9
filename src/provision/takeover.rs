//! Adopting what a stopped Envoy Gateway left. Adoption is one write: its objects' UIDs go into the
//! record, and from there on they are put right like any others.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{
    inventory::{Detail, Observed},
    pass::{Cause, Failure, Pass},
    record::Record,
};
use crate::{
    api::{Kind, Meta, ObjectKey},
    client::{
        Client, {self},
    },
    flags::Installation,
    json::{digest, text},
    model::{Blueprint, Problem, ProxyId, keys, reason},
};

const LEASE: &str = "5b9825d2.gateway.envoyproxy.io";

/// The value of the annotation that acknowledges exactly these losses.
pub fn acknowledgement(losses: &BTreeSet<&str>) -> String {
    digest(losses.iter().copied().collect::<Vec<_>>().join("\n"), 12)
}

/// Why a Gateway's owner has to act before its proxy is adopted.
pub fn unacknowledged(gateway: &Meta, losses: &BTreeSet<&str>) -> Option<Problem> {
    let token = acknowledgement(losses);
    (!losses.is_empty() && gateway.annotations.get(keys::ACKNOWLEDGE) != Some(&token)).then(|| {
        let list = losses.iter().copied().collect::<Vec<_>>().join("; ");
        let message = format!(
            "annotate Gateway {} with {}={token} to accept that these stop working: {list}",
            gateway.key,
            keys::ACKNOWLEDGE
        );
        Problem::new(reason::TAKEOVER_BLOCKED, message)
    })
}

/// Envoy Gateway's objects for this proxy that the record does not hold yet.
pub fn legacy_objects<'a>(
    installation: &Installation,
    record: &Record,
    observed: &'a [Arc<Observed>],
) -> Vec<&'a Observed> {
    let Some(origin) = installation
        .take_over_from
        .as_deref()
        .filter(|_| record.objects.is_empty())
    else {
        return Vec::new();
    };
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
    let blocked = |message: String| Err(Problem::new(reason::TAKEOVER_BLOCKED, message));
    for object in objects {
        let name = format!("{} {}", object.kind, object.key);
        if *object.key.namespace != *blueprint.namespace {
            return blocked(format!(
                "{name} is not in {}, where this installation puts the proxy; match Envoy Gateway's namespace and proxyNamespace",
                blueprint.namespace
            ));
        }
        let is_allowed = |ip: &str| {
            ip.parse::<IpAddr>()
                .is_ok_and(|ip| installation.allows_external(&ip))
        };
        if let Detail::Service { external_ips, .. } = &object.detail
            && let Some(ip) = external_ips.iter().find(|ip| !is_allowed(ip))
        {
            return blocked(format!(
                "{name} would lose the external IP {ip}; add it to the installation's externalIPRanges"
            ));
        }
    }
    let usual_names = [blueprint.id.hashed_name(), blueprint.id.name().to_owned()];
    let name = usual_names.into_iter().find(|name| {
        objects
            .iter()
            .any(|object| object.kind == Kind::ConfigMap && *object.key.name == **name)
    });
    let name = name.unwrap_or_else(|| {
        if blueprint.gateway_owns
            && installation.take_over_from.as_ref() != Some(&blueprint.namespace)
        {
            blueprint.id.name().into()
        } else {
            blueprint.id.hashed_name()
        }
    });
    // Envoy Gateway labels a ServiceAccount that it was only told to use. That one stays the user's.
    for object in objects
        .iter()
        .filter(|object| object.kind != Kind::ServiceAccount || *object.key.name == *name)
    {
        record.claim(object.kind, &object.key, &object.uid);
    }
    record.adopted_as = Some(name);
    Ok(())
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

/// Whether the Lease of the Envoy Gateway in the namespace `origin` is live.
pub(crate) async fn is_running(client: &Client, origin: &str) -> client::Result<bool> {
    let lease = client
        .get(Kind::Lease, &ObjectKey::new(origin, LEASE))
        .await?
        .unwrap_or_default();
    let duration =
        SignedDuration::from_secs(lease["spec"]["leaseDurationSeconds"].as_i64().unwrap_or(15));
    let renewed = text(&lease, &["spec", "renewTime"]).parse::<Timestamp>();
    Ok(!text(&lease, &["spec", "holderIdentity"]).is_empty()
        && renewed.is_ok_and(|renewed| Timestamp::now().duration_since(renewed) < duration))
}

impl Pass<'_> {
    /// Adopts the proxy if there is one to adopt. Returns false if provisioning must not go on.
    pub async fn take_over(
        &mut self,
        blueprint: &Blueprint,
        unacknowledged: Option<Problem>,
    ) -> bool {
        let result = self.try_take_over(blueprint, unacknowledged).await;
        let may_go_on = result.is_ok();
        self.note("taking over", result);
        may_go_on
    }

    async fn try_take_over(
        &mut self,
        blueprint: &Blueprint,
        unacknowledged: Option<Problem>,
    ) -> Result<(), Failure> {
        let observed = self.observed.clone();
        let objects = legacy_objects(self.installation, &self.record, &observed);
        let concerned =
            (!objects.is_empty() || self.record.adopted_as.is_some()) && !blueprint.paused;
        let Some(origin) = self
            .installation
            .take_over_from
            .as_deref()
            .filter(|_| concerned)
        else {
            return Ok(());
        };
        // Also after adoption: the two controllers would undo each other's writes.
        if is_running(self.client, origin).await? {
            return Err(Failure::Blocked(Problem::new(
                reason::TAKEOVER_BLOCKED,
                format!("Envoy Gateway is running: Lease {origin}/{LEASE} is live"),
            )));
        }
        if objects.is_empty() {
            return Ok(());
        }
        unacknowledged
            .map_or(Ok(()), Err)
            .and_then(|()| adopt(self.installation, blueprint, &objects, &mut self.record))
            .map_err(Failure::Blocked)?;
        self.save().await?;
        self.announce(
            Kind::Service,
            Cause::Takeover,
            format!(
                "adopted {} objects from Envoy Gateway",
                self.record.objects.len()
            ),
        );
        Ok(())
    }
}
