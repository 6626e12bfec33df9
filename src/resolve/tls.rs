//! Certificates, checked here because Envoy would reject more than the one that is wrong.

use std::sync::Arc;

use super::reader::Reader;
use crate::{
    api::{Kind, Reference},
    model::{Certificate, Problem},
    pem,
};

/// Resolves a reference to a certificate and its key. `invalid` is the reason to give for a bad
/// one.
pub fn certificate(
    reader: &mut Reader,
    from: (Kind, &str),
    reference: &Reference,
    invalid: &'static str,
) -> Result<Arc<Certificate>, Problem> {
    let (_, namespace) = from;
    let key = reference.key(namespace);
    if reference.kind_or(Kind::Secret) != Some(Kind::Secret) {
        return Err(Problem::new(invalid, format!("{key} must be a Secret")));
    }
    reader.permit(from, (Kind::Secret, &key))?;
    let material = reader
        .material(Kind::Secret, &key)
        .map_err(|error| Problem::new(invalid, error))?;
    let refuse = |error: &str| Problem::new(invalid, format!("Secret {key}: {error}"));
    let (chain, private_key) = material
        .certificate
        .clone()
        .zip(material.key.clone())
        .ok_or_else(|| refuse("needs tls.crt and tls.key"))?;
    let pair = pem::pair(&chain, &private_key).map_err(refuse)?;
    Ok(Arc::new(Certificate {
        name: key.to_string().into(),
        chain: pair.chain,
        key: pair.key,
    }))
}

/// The reasons that a CA reference can fail with.
pub struct CaReasons {
    /// It names neither a ConfigMap nor a Secret.
    pub kind: &'static str,
    /// The object is missing, or holds no certificates.
    pub content: &'static str,
}

pub struct CaBundle {
    /// The valid entries, joined.
    pub pem: String,
    /// The first entry that is not valid.
    pub unresolved: Option<Problem>,
}

pub fn ca_bundle(
    reader: &mut Reader,
    from: (Kind, &str),
    references: &[Reference],
    reasons: &CaReasons,
) -> CaBundle {
    let mut bundle = CaBundle {
        pem: String::new(),
        unresolved: None,
    };
    for reference in references {
        match ca_entry(reader, from, reference, reasons) {
            Ok(pem) => bundle.pem.extend([pem.trim_end(), "\n"]),
            Err(problem) => {
                bundle.unresolved.get_or_insert(problem);
            }
        }
    }
    bundle
}

fn ca_entry<'a>(
    reader: &mut Reader<'a>,
    from: (Kind, &str),
    reference: &Reference,
    reasons: &CaReasons,
) -> Result<&'a str, Problem> {
    let (_, namespace) = from;
    let key = reference.key(namespace);
    let Some(kind @ (Kind::ConfigMap | Kind::Secret)) = reference.kind_or(Kind::ConfigMap) else {
        return Err(Problem::new(
            reasons.kind,
            format!("{key} must be a ConfigMap or a Secret"),
        ));
    };
    reader.permit(from, (kind, &key))?;
    let material = reader
        .material(kind, &key)
        .map_err(|error| Problem::new(reasons.content, error))?;
    match material.ca.as_deref() {
        Some(text) if pem::bundle(text).is_some() => Ok(text),
        _ => Err(Problem::new(
            reasons.content,
            format!("{kind} {key}: ca.crt is missing or is not PEM certificates"),
        )),
    }
}
