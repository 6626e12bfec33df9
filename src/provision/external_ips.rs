//! Which proxy gets an external IP that several ask for. Kubernetes would let every Service have it,
//! and send its traffic to any of them.
//!
//! A proxy that has the address keeps it. Among equals, that of the oldest Gateway wins.

use std::net::IpAddr;

use serde_json::Value;

use super::{detail::Detail, observed::Observed, pass::Pass};
use crate::{
    api::Kind,
    json::{items, remove, set},
    model::{Frame, Problem, ProxyId, reason},
    render::Rendered,
};

const PATH: &[&str] = &["spec", "externalIPs"];

/// From the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    Asks,
    /// Its Service has the address, as after an upgrade or the loss of its record.
    InService,
    /// This outlasts the Service, so a heal does not give the address away.
    Granted,
}

/// One proxy's claim to one address.
pub(crate) struct Claim<'a> {
    pub proxy: &'a ProxyId,
    /// A proxy whose class is missing, or that is being retired, may have none.
    pub frame: Option<&'a Frame>,
    pub standing: Standing,
}

impl Claim<'_> {
    pub fn yields_to(&self, rival: &Claim) -> bool {
        let comes_first = rival.standing > self.standing
            || (rival.standing == self.standing && rival.seniority() < self.seniority());
        comes_first && !self.can_share_with(rival)
    }

    fn seniority(&self) -> (Option<&str>, &ProxyId) {
        let gateways = self.frame.into_iter().flat_map(Frame::gateways);
        let created = gateways.map(|gateway| &*gateway.meta.created).min();
        (created, self.proxy)
    }

    /// On different ports, Services do not disturb each other. But a stranger may not move in on a
    /// free port of an address that someone's DNS names.
    fn can_share_with(&self, rival: &Claim) -> bool {
        let (Some(own), Some(theirs)) = (self.frame, rival.frame) else {
            return false;
        };
        let are_neighbours = matches!(
            (self.proxy, rival.proxy),
            (ProxyId::Gateway(a), ProxyId::Gateway(b)) if a.namespace == b.namespace
        );
        let their_ports = &theirs.blueprint.ports;
        let is_theirs = |socket| their_ports.iter().any(|(other, _)| other == socket);
        (are_neighbours || self.standing > Standing::Asks)
            && !own
                .blueprint
                .ports
                .iter()
                .any(|(socket, _)| is_theirs(socket))
    }
}

impl Observed {
    pub(crate) fn has_external_ip(&self, ip: IpAddr) -> bool {
        let Detail::Service { external_ips, .. } = &self.detail else {
            return false;
        };
        external_ips.iter().any(|held| held.parse() == Ok(ip))
    }
}

impl Pass<'_> {
    /// Takes the addresses that are another proxy's out of the Service, and returns why.
    pub(super) fn settle_external_ips(&mut self, rendered: &mut Rendered) -> Vec<Problem> {
        let mut objects = rendered.objects.iter_mut();
        let service = objects.find(|desired| desired.kind == Kind::Service);
        let mut none = Value::Null;
        let service = service.map_or(&mut none, |desired| &mut desired.object);
        let mut ips = external_ips(service);
        let refused = (self.arbiter)(&ips);
        ips.retain(|ip| !refused.iter().any(|(taken, _)| taken == ip));
        if ips.is_empty() && !refused.is_empty() {
            remove(service, PATH);
        } else if !refused.is_empty() {
            set(service, PATH, serde_json::json!(ips));
        }
        self.record.external_ips = ips;
        let explain = |(ip, holder)| {
            let message = format!("the external IP {ip} belongs to proxy {holder}");
            Problem::new(reason::ADDRESS_NOT_USABLE, message)
        };
        refused.into_iter().map(explain).collect()
    }
}

/// Rendering has checked that each is an address.
fn external_ips(service: &Value) -> Vec<IpAddr> {
    let listed = items(&service["spec"]["externalIPs"]).iter();
    listed.filter_map(|ip| ip.as_str()?.parse().ok()).collect()
}
