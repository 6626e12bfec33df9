//! `keepAddress`: a LoadBalancer Service that is made anew first asks for the address that it had.
//!
//! The request is `spec.loadBalancerIP`, and an annotation says that it is ours. Both stay once it
//! is granted, since a provider may take their removal as a wish for another address.

use std::net::IpAddr;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{Metadata, ObjectKey},
    json::{annotation, remove, set},
    model::keys,
};

/// How long the provider has to grant a request.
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

impl Granted {
    pub(super) fn new(service: ObjectKey, uid: String, ip: IpAddr) -> Self {
        Self {
            service,
            uid,
            ip,
            lost: None,
        }
    }

    /// Makes a new Service ask for the address, if it has the name of the one that had it.
    pub(super) fn ask_again(&self, service: &mut Value) {
        if self.service == ObjectKey::of(service) {
            ask(service, self.ip);
        }
    }
}

/// What a live Service asks for on our behalf.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    pub(super) ip: IpAddr,
    since: Timestamp,
}

impl Request {
    pub fn of(service: &Value) -> Option<Self> {
        Some(Self {
            ip: annotation(service, keys::KEPT_ADDRESS).parse().ok()?,
            since: Metadata::of(service).created_at()?,
        })
    }

    /// Whether the Service with this UID has waited too long at `now`, in Unix time. The wait
    /// starts with its creation or, if it has had the address, with the first call, which `granted`
    /// notes.
    pub(super) fn is_overdue(&self, uid: &str, granted: Option<&mut Granted>, now: i64) -> bool {
        let since = match granted {
            Some(granted) if granted.uid == uid => *granted.lost.get_or_insert(now),
            _ => self.since.as_second(),
        };
        now - since > GRANT_SECONDS
    }
}

/// What to do about a LoadBalancer Service's address.
#[derive(Debug, PartialEq)]
pub enum Tracking {
    Remember(IpAddr),
    Await(Request),
    Forget,
    /// It has no IP address yet, so the last one stays in the record.
    Unchanged,
}

impl Tracking {
    /// `keep_address` is the Gateway's setting.
    pub fn of(addresses: &[Box<str>], request: Option<Request>, keep_address: bool) -> Self {
        let ips: Vec<IpAddr> = addresses
            .iter()
            .filter_map(|address| address.parse().ok())
            .collect();
        match request {
            // Even if the setting has been turned off since: the request is still on the Service,
            // and the record has to show that it was granted.
            Some(request) if ips.contains(&request.ip) => Self::Remember(request.ip),
            Some(request) => Self::Await(request),
            None if keep_address => ips
                .first()
                .map_or(Self::Unchanged, |ip| Self::Remember(*ip)),
            None => Self::Forget,
        }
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
    // Without our mark, the field is the user's.
    if remove(service, MARK).is_none() {
        return false;
    }
    remove(service, FIELD).is_some()
}

/// The patch that takes the request off the live Service with this UID.
pub fn withdrawal_patch(uid: &str) -> Value {
    let mut patch = json!({ "metadata": { "uid": uid } });
    set(&mut patch, FIELD, Value::Null);
    set(&mut patch, MARK, Value::Null);
    patch
}

pub fn is_asking(service: &Value) -> bool {
    !annotation(service, keys::KEPT_ADDRESS).is_empty()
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

    fn request() -> Request {
        Request {
            ip: "192.0.2.1".parse().unwrap(),
            since: Timestamp::UNIX_EPOCH,
        }
    }

    #[test]
    fn a_request_is_followed_up_even_with_the_setting_off() {
        let (asked, other) = (["192.0.2.1".into()], ["192.0.2.2".into()]);
        let remember = Tracking::Remember(request().ip);
        assert_eq!(Tracking::of(&asked, Some(request()), false), remember);
        assert_eq!(
            Tracking::of(&other, Some(request()), false),
            Tracking::Await(request())
        );
        assert_eq!(Tracking::of(&asked, None, false), Tracking::Forget);
        assert_eq!(Tracking::of(&asked, None, true), remember);
        assert_eq!(
            Tracking::of(&["lb.test".into()], None, true),
            Tracking::Unchanged
        );
    }

    #[test]
    fn the_wait_for_an_address_that_was_taken_back_starts_at_its_loss() {
        let mut granted = Granted::new(ObjectKey::default(), "had it".into(), request().ip);
        let mut is_overdue = |uid, now| request().is_overdue(uid, Some(&mut granted), now);
        assert!(!is_overdue("new", 120));
        assert!(is_overdue("new", 121));
        assert!(!is_overdue("had it", 1000));
        assert!(!is_overdue("had it", 1120));
        assert!(is_overdue("had it", 1121));
    }
}
