//! `keepAddress`: a LoadBalancer Service that is made anew first asks for the address that it had.
//!
//! The request is `spec.loadBalancerIP`, and an annotation says that it is ours. Both stay once it is
//! granted, since a provider may take their removal as a wish for another address.

use std::net::IpAddr;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    inventory::Detail,
    pass::{Cause, Failure, Pass},
};
use crate::{
    api::{Kind, ObjectKey},
    client::Mode,
    json::{annotation, remove, set, text},
    model::{Blueprint, Problem, keys, reason},
    render::Rendered,
};

const GRANT_SECONDS: i64 = 120;

const FIELD: &[&str] = &["spec", "loadBalancerIP"];
const MARK: &[&str] = &["metadata", "annotations", keys::KEPT_ADDRESS];

/// The address that a Service was last seen with. Part of the stored record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Granted {
    service: ObjectKey,
    uid: String,
    ip: IpAddr,
    /// When the provider took it back, in Unix time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lost: Option<i64>,
}

/// What a live Service asks for on our behalf.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    ip: IpAddr,
    since: Timestamp,
}

impl Request {
    pub fn of(service: &Value) -> Option<Self> {
        let ip = annotation(service, keys::KEPT_ADDRESS).parse().ok()?;
        Some(Self {
            ip,
            since: text(service, &["metadata", "creationTimestamp"])
                .parse()
                .ok()?,
        })
    }
}

/// Adds the request, unless the user has chosen an address or the Service cannot have this one.
fn ask(service: &mut Value, ip: IpAddr) {
    let family = if ip.is_ipv6() { "IPv6" } else { "IPv4" };
    let primary_family = &service["spec"]["ipFamilies"][0];
    let ip = ip.to_string();
    // Some providers take the address from an annotation, and refuse a Service that has both.
    let annotations = service["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    let is_in_annotation = annotations
        .filter_map(|(_, value)| value.as_str())
        .flat_map(|value| value.split(','))
        .any(|part| part.trim() == ip);
    if service["spec"]["type"] == "LoadBalancer"
        && service["spec"]["loadBalancerIP"].is_null()
        && (primary_family.is_null() || primary_family == family)
        && !is_in_annotation
    {
        set(service, FIELD, ip.as_str());
        set(service, MARK, ip);
    }
}

/// Repeats the live Service's request, which an apply would otherwise drop.
pub fn keep_asking(service: &mut Value, live: &Value) {
    if let Some(request) = Request::of(live) {
        ask(service, request.ip);
    }
}

/// Returns whether there was a request to take back.
pub fn withdraw(service: &mut Value) -> bool {
    remove(service, MARK).is_some() && remove(service, FIELD).is_some()
}

pub fn is_asking(service: &Value) -> bool {
    !annotation(service, keys::KEPT_ADDRESS).is_empty()
}

impl Pass<'_> {
    pub(super) fn ask_for_last_address(&self, blueprint: &Blueprint, service: &mut Value) {
        if let Some(granted) = &self.record.address
            && blueprint.keep_address
            && granted.service == ObjectKey::of(service)
        {
            ask(service, granted.ip);
        }
    }

    /// Notes the Service's address, and gives up a request that is not granted in time.
    pub(super) async fn tend_address(
        &mut self,
        blueprint: &Blueprint,
        rendered: &Rendered,
    ) -> Result<(), Failure> {
        let Some(desired) = rendered
            .objects
            .iter()
            .find(|desired| desired.kind == Kind::Service)
        else {
            return Ok(());
        };
        if desired.object["spec"]["type"] != "LoadBalancer" {
            self.record.address = None;
            return Ok(());
        }
        let Some(live) = self.current(desired) else {
            return Ok(());
        };
        let Detail::Service {
            addresses, request, ..
        } = &live.detail
        else {
            return Ok(());
        };
        let ips: Vec<IpAddr> = addresses
            .iter()
            .filter_map(|address| address.parse().ok())
            .collect();
        let uid = live.uid.to_string();
        match request.as_deref().copied() {
            // Even with the setting turned off since, so that the request is known to have been granted.
            Some(request) if ips.contains(&request.ip) => {
                self.note_address(&desired.key, uid, request.ip)
            }
            Some(request) => return self.await_grant(&desired.key, &uid, request).await,
            None if !blueprint.keep_address => self.record.address = None,
            None => {
                if let Some(ip) = ips.first() {
                    self.note_address(&desired.key, uid, *ip);
                }
            }
        }
        Ok(())
    }

    fn note_address(&mut self, service: &ObjectKey, uid: String, ip: IpAddr) {
        self.record.address = Some(Box::new(Granted {
            service: service.clone(),
            uid,
            ip,
            lost: None,
        }));
    }

    async fn await_grant(
        &mut self,
        service: &ObjectKey,
        uid: &str,
        request: Request,
    ) -> Result<(), Failure> {
        let (ip, now) = (request.ip, Timestamp::now().as_second());
        let since = match &mut self.record.address {
            Some(granted) if granted.uid == uid => *granted.lost.get_or_insert(now),
            _ => request.since.as_second(),
        };
        if now - since <= GRANT_SECONDS {
            let message = format!(
                "Service {service} asks for its earlier address {ip}, and takes a new one after two minutes"
            );
            self.report
                .problems
                .push(Problem::new(reason::AWAITING_ADDRESS, message));
            self.report.recheck = true;
            return Ok(());
        }
        let mut patch = json!({ "metadata": { "uid": uid } });
        set(&mut patch, FIELD, Value::Null);
        set(&mut patch, MARK, Value::Null);
        self.client
            .patch(Kind::Service, service, &patch, Mode::Write)
            .await?;
        self.memo.forget(Kind::Service);
        self.record.address = None;
        let message = format!(
            "the provider has not given Service {service} its earlier address {ip} in two minutes, so it takes a new one"
        );
        self.announce(Kind::Service, Cause::AddressLost, message);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_asked_for_only_where_the_user_has_chosen_none_and_it_can_be_had() {
        let asked = |extra: Value| {
            let mut service = json!({ "spec": { "type": "LoadBalancer" } });
            json_patch::merge(&mut service, &extra);
            let before = service.clone();
            ask(&mut service, "192.0.2.1".parse().unwrap());
            (service != before).then(|| service["spec"]["loadBalancerIP"].clone())
        };
        assert_eq!(
            asked(json!({ "metadata": { "annotations": { "other": "192.0.2.10" } } })),
            Some(json!("192.0.2.1"))
        );
        for chosen in [
            json!({ "spec": { "loadBalancerIP": "192.0.2.2" } }),
            json!({ "spec": { "type": "NodePort" } }),
            json!({ "spec": { "ipFamilies": ["IPv6"] } }),
            json!({ "metadata": { "annotations": { "cloud.test/ips": "2001:db8::1, 192.0.2.1" } } }),
        ] {
            assert_eq!(asked(chosen), None);
        }
    }
}
