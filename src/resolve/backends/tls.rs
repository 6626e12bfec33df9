//! TLS towards one backend, from its BackendTLSPolicy, its own fields and the Gateway's defaults.

use super::{BackendError, Referrer};
use crate::{
    api::{
        Kind, ObjectKey,
        backend::spec::{BackendTlsSpec, CertificateRef},
    },
    field_error::FieldError,
    model::{Culprit, Handshake, Problem, ServerName, UpstreamTls, reason},
    resolve::{
        backend_object::Backend,
        backend_tls::{self, BackendTls, CA_REASONS},
        reader::Reader,
        tls,
    },
};

/// `None` is plain text. `section` is what a BackendTLSPolicy calls the port.
pub fn towards(
    reader: &mut Reader,
    from: &Referrer,
    (kind, key): (Kind, &ObjectKey),
    section: &str,
    backend: Option<&Backend>,
) -> Result<Option<UpstreamTls>, BackendError> {
    let tls = combine(reader, from, (kind, key), section, backend);
    match &tls {
        Err(BackendError::Unresolved(problem)) => {
            from.note_unsupported(reader, problem.message.clone());
        }
        Err(BackendError::BrokenTls(problem)) => {
            from.note_unsupported(reader, format!("TLS to {kind} {key}: {}", problem.message));
        }
        Ok(_) => {}
    }
    tls
}

fn combine(
    reader: &mut Reader,
    from: &Referrer,
    (kind, key): (Kind, &ObjectKey),
    section: &str,
    backend: Option<&Backend>,
) -> Result<Option<UpstreamTls>, BackendError> {
    let in_backend = |problem: Problem| {
        let message = format!("{kind} {key}: {}", problem.message);
        BackendError::Unresolved(Problem::new(problem.reason, message))
    };
    let own = backend.and_then(|backend| backend.tls.as_ref());
    let gateway = from.gateway.map(|gateway| &gateway.gateway);
    let mut tls = match (
        backend_tls::resolve(reader, gateway, (kind, key), section),
        own,
    ) {
        (BackendTls::Broken(problem), _) => return Err(BackendError::BrokenTls(problem)),
        (BackendTls::Verified(tls), _) => tls,
        (BackendTls::Plain, Some(own)) => verification(reader, key, own).map_err(in_backend)?,
        (BackendTls::Plain, None) => return Ok(None),
    };

    let none = Handshake::default();
    let defaults = from
        .gateway
        .map_or(&none, |gateway| &gateway.backend_defaults.handshake);
    if let Some(Err(problem)) = from.gateway.map(|gateway| &gateway.client_certificate) {
        return Err(BackendError::BrokenTls(problem.clone()));
    }
    let handshake = backend.map_or(&none, |backend| &backend.handshake);
    tls.options = handshake
        .options(defaults)
        .map_err(|error| in_backend(invalid(error)))?;
    if let Some(own) = own {
        tls.options.skips_verification = own.insecure_skip_verify;
        tls.options.server_name = server_name(&tls, own, from);
    }

    let is_it = |culprit: &Culprit| matches!(culprit, Culprit::BackendTls(rejected) if rejected.verifies_as(&tls));
    if let Some(rejection) = reader.rejection(is_it) {
        return Err(in_backend(
            rejection.problem(reason::UNSUPPORTED_VALUE, "its TLS settings"),
        ));
    }
    if let Some(reference) = own.and_then(|own| own.client_certificate_ref.as_ref()) {
        return presenting_own(reader, key, reference, tls)
            .map(Some)
            .map_err(in_backend);
    }
    let of_gateway = from
        .gateway
        .and_then(|gateway| gateway.client_certificate.clone().ok()?);
    Ok(Some(tls.presenting(of_gateway.as_deref())))
}

fn invalid(error: FieldError) -> Problem {
    Problem::in_field(reason::UNSUPPORTED_VALUE, error.within("spec.tls"))
}

/// Of a Backend that no BackendTLSPolicy targets.
fn verification(
    reader: &mut Reader,
    key: &ObjectKey,
    own: &BackendTlsSpec,
) -> Result<UpstreamTls, Problem> {
    let references: Vec<_> = own
        .ca_certificate_refs
        .iter()
        .map(CertificateRef::reference)
        .collect();
    let cas = tls::ca_bundle(
        reader,
        (Kind::Backend, &key.namespace),
        &references,
        &CA_REASONS,
    );
    if let Some(problem) = cas.unresolved {
        return Err(problem.at("spec.tls.caCertificateRefs"));
    }
    let trusts_system = own.well_known.as_deref() == Some("System");
    if cas.bundle.is_none() && !trusts_system && !own.insecure_skip_verify {
        let message = "needs caCertificateRefs, wellKnownCACertificates, insecureSkipVerify or a BackendTLSPolicy";
        return Err(invalid(FieldError::new("", message)));
    }
    Ok(UpstreamTls {
        hostname: own.sni.clone().unwrap_or_default(),
        bundle: cas.bundle,
        dns_names: own.sni.iter().cloned().collect(),
        ..UpstreamTls::default()
    })
}

fn server_name(tls: &UpstreamTls, own: &BackendTlsSpec, from: &Referrer) -> ServerName {
    if !tls.hostname.is_empty() {
        ServerName::Fixed
    } else if own.auto_sni_from_endpoint_hostname {
        ServerName::OfEndpoint
    } else if from.speaks_http() {
        ServerName::OfRequest
    } else {
        ServerName::Fixed
    }
}

fn presenting_own(
    reader: &mut Reader,
    key: &ObjectKey,
    reference: &CertificateRef,
    tls: UpstreamTls,
) -> Result<UpstreamTls, Problem> {
    let certificate = tls::certificate(
        reader,
        (Kind::Backend, &key.namespace),
        &reference.reference(),
        reason::INVALID_CLIENT_CERTIFICATE_REF,
    )
    .map_err(|unusable| unusable.problem.at("spec.tls.clientCertificateRef"))?;
    let mut tls = tls.presenting(Some(&certificate));
    tls.own_certificate = Some(certificate);
    Ok(tls)
}
