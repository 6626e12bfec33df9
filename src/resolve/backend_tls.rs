//! Gateway API's BackendTLSPolicy.

use std::sync::Arc;

use super::{
    dependencies::Input,
    reader::Reader,
    tls::{self, CaReasons},
};
use crate::{
    api::{Kind, ObjectKey, Reference, parse, policy::BackendValidation},
    field_error::FieldError,
    model::{CaBundle, Condition, Culprit, Problem, UpstreamTls, reason},
    policy::{Lookup, Policy},
};

pub const CA_REASONS: CaReasons = CaReasons {
    kind: reason::INVALID_KIND,
    content: reason::INVALID_CA_CERTIFICATE_REF,
};

pub enum BackendTls {
    /// No policy applies.
    Plain,
    Verified(UpstreamTls),
    /// The policy that applies is not valid.
    Broken(Problem),
}

struct Checked {
    tls: Result<UpstreamTls, Problem>,
    /// The first CA reference that does not resolve. The others may do.
    unresolved: Option<Problem>,
}

/// The port's policy wins over the Service's, and the oldest over its peers. With a Gateway, each
/// gets a status.
pub fn resolve(
    reader: &mut Reader,
    gateway: Option<&ObjectKey>,
    (kind, service): (Kind, &ObjectKey),
    port_name: &str,
) -> BackendTls {
    let naming = reader.policies(&Lookup::Naming(kind, service.clone()));
    let mut policies: Vec<_> = naming
        .iter()
        .filter(|policy| policy.key.kind == Kind::BackendTLSPolicy)
        .collect();
    // One whose target's name cannot be read may be meant for any Service here.
    let unnamed = reader.policies(&Lookup::SelectingIn(kind, service.namespace.clone()));
    let is_unnamed =
        |policy: &Policy| policy.doubt.is_some() && !policy.targets.selectors.is_empty();
    policies.extend(
        unnamed
            .iter()
            .filter(|policy| policy.key.kind == Kind::BackendTLSPolicy && is_unnamed(policy)),
    );
    policies.sort_by_key(|policy| policy.seniority());
    policies.dedup_by_key(|policy| &policy.key);
    let mut chosen = None;
    for section in [Some(port_name), None] {
        let is_this = |target: &Reference| {
            target.kind_or(Kind::Service) == Some(kind)
                && *target.name == *service.name
                && target.section_name.as_deref() == section
        };
        let peers = policies.iter().filter(|policy| {
            policy.targets.references.iter().any(is_this)
                || (section.is_none() && is_unnamed(policy))
        });
        for (age_rank, policy) in peers.enumerate() {
            let Checked { tls, unresolved } = check(reader, policy);
            let refusal = if age_rank == 0 {
                tls.clone().err()
            } else {
                Some(Problem::new(
                    reason::CONFLICTED,
                    format!("an older BackendTLSPolicy targets {kind} {service}"),
                ))
            };
            if let Some(gateway) = gateway {
                let conditions = vec![
                    Condition::unless(Condition::ACCEPTED, refusal),
                    Condition::unless(Condition::RESOLVED_REFS, unresolved),
                ];
                reader.set_status(
                    (policy.key.kind, &policy.key.object),
                    (Kind::Gateway, gateway),
                    conditions,
                );
            }
            chosen.get_or_insert(tls.map_or_else(BackendTls::Broken, BackendTls::Verified));
        }
    }
    chosen.unwrap_or(BackendTls::Plain)
}

fn check(reader: &mut Reader, policy: &Policy) -> Checked {
    reader.note(Input::Object(policy.key.kind, &policy.key.object));
    if let Some(problem) = policy.problem() {
        return Checked {
            tls: Err(problem.clone()),
            unresolved: None,
        };
    }
    let validation: BackendValidation = match parse(&policy.body()["validation"], "spec.validation")
    {
        Ok(validation) => validation,
        Err(error) => {
            return Checked {
                tls: Err(Problem::in_field(reason::INVALID, error)),
                unresolved: None,
            };
        }
    };
    let from = (Kind::BackendTLSPolicy, policy.namespace());
    let cas = tls::ca_bundle(reader, from, &validation.ca_certificate_refs, &CA_REASONS);
    Checked {
        tls: upstream_tls(&validation, cas.bundle).and_then(|tls| unless_rejected(reader, tls)),
        unresolved: cas
            .unresolved
            .map(|problem| problem.at("spec.validation.caCertificateRefs")),
    }
}

fn unless_rejected(reader: &mut Reader, tls: UpstreamTls) -> Result<UpstreamTls, Problem> {
    let is_it = |culprit: &Culprit| matches!(culprit, Culprit::BackendTls(rejected) if rejected.verifies_as(&tls));
    match reader.rejection(is_it) {
        Some(rejection) => Err(rejection
            .problem(reason::INVALID, "it")
            .at("spec.validation")),
        None => Ok(tls),
    }
}

fn upstream_tls(
    validation: &BackendValidation,
    bundle: Option<Arc<CaBundle>>,
) -> Result<UpstreamTls, Problem> {
    let bundle = match validation.well_known.as_deref() {
        Some("System") => None,
        Some(other) => {
            let error = FieldError::new(
                "spec.validation.wellKnownCACertificates",
                format!("{other} is not supported"),
            );
            return Err(Problem::in_field(reason::INVALID, error));
        }
        None if bundle.is_none() => {
            let error = FieldError::new("spec.validation.caCertificateRefs", "no entry is valid");
            return Err(Problem::in_field(reason::NO_VALID_CA_CERTIFICATE, error));
        }
        None => bundle,
    };
    let names = &validation.subject_alt_names;
    let dns_names = if names.is_empty() {
        vec![validation.hostname.clone()]
    } else {
        names
            .iter()
            .filter_map(|name| name.hostname.clone())
            .collect()
    };
    Ok(UpstreamTls {
        hostname: validation.hostname.clone(),
        ca: bundle.as_deref().map(CaBundle::short_text),
        bundle,
        dns_names,
        uris: names.iter().filter_map(|name| name.uri.clone()).collect(),
        ..UpstreamTls::default()
    })
}
