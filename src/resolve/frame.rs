//! A proxy's frame: what its Gateways and their ListenerSets ask for, apart from routes.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use clap::ValueEnum;

use super::{
    dependencies::Input,
    listeners,
    ownership::{Accepted, Member},
    reader::Reader,
    tls,
};
use crate::{
    api::{
        Kind, Meta,
        gateway::{Gateway, ListenerSet},
    },
    flags::{Installation, Naming, Placement, Recreate, SelectorMode},
    model::{
        Blueprint, Condition, Frame, Listener, Parent, Problem, ProxyId, Settings, keys,
        ports::{
            Bound, {self},
        },
        reason,
    },
};

/// `members` is not empty, and is sorted by seniority.
pub fn resolve(
    reader: &mut Reader,
    id: &ProxyId,
    members: &[&Member],
    record: Option<&Accepted>,
    earlier_ports: &[Bound],
) -> Frame {
    reader.note(Input::Record(id));
    let mut blueprint = blueprint(reader.installation, id, &members[0].gateway);
    let accepted = record
        .filter(|record| record.owner == blueprint.owner)
        .and_then(|record| record.settings.clone());
    let candidate = members
        .iter()
        .filter(|member| member.proxy == *id)
        .find_map(|member| member.candidate.clone().ok().flatten());
    let settings = accepted.or(candidate.clone());

    let (mut parents, mut listeners) = (Vec::new(), Vec::new());
    for member in members {
        let gateway = &member.gateway;
        let mut parent = gateway_parent(reader, member, settings.as_deref(), &mut listeners);
        // In a fleet, a later Gateway must not be able to pause or recreate everyone's proxy.
        if parents.is_empty()
            && let Err(problem) = read_annotations(&gateway.meta, &mut blueprint)
        {
            parent
                .conditions
                .retain(|condition| condition.r#type != Condition::ACCEPTED);
            parent
                .conditions
                .push(Condition::new(Condition::ACCEPTED, false, problem));
        }
        blueprint
            .labels
            .extend(gateway.spec.infrastructure.labels.clone());
        blueprint
            .annotations
            .extend(gateway.spec.infrastructure.annotations.clone());
        // Two Services cannot have one address, so it moves last.
        if member.proxies().next() == Some(id) {
            blueprint.addresses.extend(&parent.addresses);
        }
        parents.push(parent);

        reader.note(Input::SetsOf(&gateway.meta.key));
        let mut sets: Vec<_> = reader.store.sets.members(&gateway.meta.key).collect();
        sets.sort_by_key(|set| set.meta.seniority());
        parents.extend(
            sets.into_iter()
                .map(|set| set_parent(reader, gateway, set, &mut listeners)),
        );
    }
    // A port is named after the first protocol in this order, whichever listener came first.
    let mut ports = BTreeMap::new();
    for (listener, protocol) in listeners
        .iter()
        .filter(|listener| listener.holds_port() || listener.parent.0 == Kind::Gateway)
        .filter_map(|listener| Some((listener, listener.protocol?)))
    {
        let named = ports.entry(listener.socket()).or_insert(protocol);
        *named = protocol.min(*named);
    }
    blueprint.ports = ports.into_iter().collect();
    // Only where it matters, or the record of each new port would change the frame once more.
    if let Some(settings) = &settings
        && ports::reassign(
            blueprint.ports.iter().map(|(socket, _)| *socket),
            settings,
            earlier_ports,
        ) != blueprint.container_ports(settings)
    {
        blueprint.earlier_ports = earlier_ports.to_vec();
    }
    parents.shrink_to_fit();
    listeners.shrink_to_fit();
    // A Gateway that was never accepted gets no objects, unless all that it lacks is certificates.
    let is_sound = |parent: &Parent| {
        parent.kind == Kind::Gateway
            && parent
                .refusal
                .as_ref()
                .is_none_or(|problem| problem.reason == reason::LISTENERS_NOT_VALID)
    };
    let wanted = record.is_some() || (!blueprint.ports.is_empty() && parents.iter().any(is_sound));
    Frame {
        blueprint,
        candidate: candidate.filter(|_| wanted),
        settings: settings.filter(|_| wanted),
        parents,
        listeners,
    }
}

fn blueprint(installation: &Installation, id: &ProxyId, gateway: &Gateway) -> Blueprint {
    let key = &gateway.meta.key;
    let gateway_owns =
        matches!(id, ProxyId::Gateway(_)) && installation.proxy_namespace == Placement::Gateway;
    let names_a_service = key.name.len() <= 63
        && key.name.starts_with(|c: char| c.is_ascii_lowercase())
        && !key.name.contains('.');
    Blueprint {
        id: id.clone(),
        owner: if let ProxyId::Fleet(class) = id {
            format!("GatewayClass/{class}")
        } else {
            gateway.meta.uid.to_string()
        },
        class: if let ProxyId::Fleet(class) = id {
            class.to_string()
        } else {
            gateway.spec.gateway_class_name.clone()
        },
        steward: key.clone(),
        namespace: if gateway_owns {
            key.namespace.to_string()
        } else {
            installation.namespace.clone()
        },
        name: if gateway_owns && installation.proxy_names == Naming::Gateway && names_a_service {
            key.name.to_string()
        } else {
            id.hashed_name()
        },
        adopted: false,
        gateway_owns,
        labels: BTreeMap::new(),
        annotations: BTreeMap::new(),
        ports: Vec::new(),
        earlier_ports: Vec::new(),
        earlier_bootstrap: String::new(),
        addresses: Vec::new(),
        keep_address: installation.keep_address,
        selector: installation.selector,
        recreate: None,
        paused: false,
        ending: gateway.meta.deleting && matches!(id, ProxyId::Gateway(_)),
    }
}

/// A value that we cannot read may have been meant to hold us back, so it does.
fn read_annotations(meta: &Meta, blueprint: &mut Blueprint) -> Result<(), Problem> {
    let mut result = Ok(());
    let mut refuse = |key: &str, allowed: &str| {
        result = Err(Problem::new(
            reason::INVALID_PARAMETERS,
            format!(
                "metadata.annotations[{key}]: must be {allowed}; nothing is recreated meanwhile"
            ),
        ));
        Some(Recreate::Never)
    };
    let mut recreate = meta.annotations.get(keys::RECREATE).and_then(|value| {
        Recreate::from_str(value, false)
            .ok()
            .or_else(|| refuse(keys::RECREATE, "Always, Workloads or Never"))
    });
    match meta
        .annotations
        .get(keys::SELECTOR)
        .map(|value| SelectorMode::from_str(value, false))
    {
        Some(Ok(selector)) => blueprint.selector = selector,
        Some(Err(_)) => recreate = refuse(keys::SELECTOR, "PodLabels or Identity"),
        None => {}
    }
    for (key, switch) in [
        (keys::PAUSED, &mut blueprint.paused),
        (keys::KEEP_ADDRESS, &mut blueprint.keep_address),
    ] {
        match meta.annotations.get(key).map(|value| value.parse()) {
            Some(Ok(value)) => *switch = value,
            Some(Err(_)) => recreate = refuse(key, "\"true\" or \"false\""),
            None => {}
        }
    }
    blueprint.recreate = blueprint.recreate.into_iter().chain(recreate).min();
    result
}

fn addresses(gateway: &Gateway) -> (Vec<IpAddr>, Option<Problem>) {
    let (mut addresses, mut problem) = (Vec::new(), None);
    for (index, address) in gateway.spec.addresses.iter().enumerate() {
        match (
            address.r#type.as_deref().unwrap_or("IPAddress"),
            address.value.parse(),
        ) {
            ("IPAddress", Ok(ip)) => addresses.push(ip),
            ("IPAddress", Err(_)) if address.value.is_empty() => {}
            _ => {
                problem = Some(Problem::new(
                    reason::UNSUPPORTED_ADDRESS,
                    format!("spec.addresses[{index}]: only IP addresses are supported"),
                ))
            }
        }
    }
    (addresses, problem)
}

/// Accepted, given how the parent's own listeners fared.
fn acceptance(
    refusal: Option<Problem>,
    listeners: &[Listener],
    valid: fn(&Listener) -> bool,
) -> (Option<Problem>, Condition) {
    let invalid: Vec<_> = listeners
        .iter()
        .filter(|listener| !valid(listener))
        .map(|listener| listener.spec.name.as_str())
        .collect();
    let not_valid = || {
        Problem::new(
            reason::LISTENERS_NOT_VALID,
            format!("not valid: {}", invalid.join(", ")),
        )
    };
    let refusal = refusal.or_else(|| (invalid.len() == listeners.len()).then(not_valid));
    let condition = match &refusal {
        None if !invalid.is_empty() => Condition::new(Condition::ACCEPTED, true, not_valid()),
        refusal => Condition::unless(Condition::ACCEPTED, refusal.clone()),
    };
    (refusal, condition)
}

fn gateway_parent(
    reader: &mut Reader,
    member: &Member,
    settings: Option<&Settings>,
    all: &mut Vec<Listener>,
) -> Parent {
    let gateway = &member.gateway;
    let key = &gateway.meta.key;
    let first = all.len();
    for policy in reader
        .store
        .far_policies
        .values()
        .filter(|policy| policy.spec.patches_class(&gateway.spec.gateway_class_name))
    {
        reader.lose(
            key,
            format!("{} {} is not enforced", policy.spec.kind, policy.meta.key),
        );
    }
    for spec in &gateway.spec.listeners {
        let mut listener =
            listeners::resolve(reader, gateway, (Kind::Gateway, &gateway.meta), spec, all);
        check_port(&mut listener, settings);
        all.push(listener);
    }
    let own = &all[first..];
    let (addresses, unsupported) = addresses(gateway);
    let (refusal, accepted) = acceptance(
        member.candidate.clone().err().or(unsupported),
        own,
        |listener| listener.refusal.is_none(),
    );

    let reference = gateway
        .spec
        .tls
        .as_ref()
        .and_then(|tls| tls.backend.client_certificate_ref.as_ref());
    let client_certificate = reference
        .map(|reference| {
            tls::certificate(
                reader,
                (Kind::Gateway, &key.namespace),
                reference,
                reason::INVALID_CLIENT_CERTIFICATE_REF,
            )
        })
        .transpose()
        .map_err(|problem| problem.at("spec.tls.backend.clientCertificateRef"));
    let unresolved = own.iter().find(|listener| listener.unresolved.is_some());
    let unresolved = unresolved.map(|listener| {
        Problem::new(
            reason::LISTENERS_NOT_RESOLVED,
            format!("see listener {}", listener.spec.name),
        )
    });
    let mut conditions = vec![
        accepted,
        Condition::unless(
            Condition::RESOLVED_REFS,
            client_certificate.clone().err().or(unresolved),
        ),
    ];
    if own
        .iter()
        .any(|listener| listener.client_ca.as_ref().is_some_and(|ca| ca.optional))
    {
        let problem = Problem::new(
            reason::CONFIGURATION_CHANGED,
            "clients without a valid certificate are served",
        );
        conditions.push(Condition::new(
            Condition::INSECURE_FRONTEND_VALIDATION_MODE,
            true,
            problem,
        ));
    }
    if let (Ok(Some(settings)), Some(source)) = (&member.candidate, &member.source) {
        let ignored: Vec<_> = settings
            .ignored
            .iter()
            .map(|field| format!("EnvoyProxy {source}: {field}"))
            .collect();
        conditions.extend(Condition::ignoring(&ignored));
        ignored
            .into_iter()
            .for_each(|field| reader.lose(key, field));
    }
    Parent {
        kind: Kind::Gateway,
        meta: gateway.meta.clone(),
        gateway: key.clone(),
        refusal,
        conditions,
        addresses,
        client_certificate,
    }
}

/// A port is normally moved out of the way of Envoy's own, but not if the user asked for it unchanged.
fn check_port(listener: &mut Listener, settings: Option<&Settings>) {
    let socket = listener.socket();
    if settings.is_some_and(|settings| {
        settings.kubernetes().use_listener_port_as_container_port
            && !socket.udp
            && settings.reserved_ports().contains(&socket.port)
    }) {
        listener.refusal.get_or_insert(Problem::new(
            reason::PORT_UNAVAILABLE,
            format!("port: Envoy itself uses {}", socket.port),
        ));
    }
}

fn set_parent(
    reader: &mut Reader,
    gateway: &Arc<Gateway>,
    set: &ListenerSet,
    all: &mut Vec<Listener>,
) -> Parent {
    let key = &gateway.meta.key;
    let rule = gateway.spec.allowed_listeners.as_ref();
    let allowed = rule.is_some_and(|rule| {
        reader.admits(
            &rule.namespaces,
            "None",
            &key.namespace,
            &set.meta.key.namespace,
        )
    });
    let first = all.len();
    for spec in set.spec.listeners.iter().filter(|_| allowed) {
        let listener =
            listeners::resolve(reader, gateway, (Kind::ListenerSet, &set.meta), spec, all);
        all.push(listener);
    }
    let refusal = (!allowed).then(|| {
        Problem::new(
            reason::NOT_ALLOWED,
            format!("Gateway {key}: spec.allowedListeners does not admit this namespace"),
        )
    });
    let (refusal, accepted) = acceptance(refusal, &all[first..], Listener::is_serving);
    Parent {
        kind: Kind::ListenerSet,
        meta: set.meta.clone(),
        gateway: key.clone(),
        refusal,
        conditions: vec![accepted],
        addresses: Vec::new(),
        client_certificate: Ok(None),
    }
}
