//! The certificates that a peer's must descend from. All that trust them share one copy.

use std::{fmt, sync::Arc};

use serde_json::Value;

use crate::{envoy::Rope, json::digest};

/// Enough that no tenant can make a bundle with the name of another.
const DIGITS: usize = 32;

/// The most that is copied for each user.
const MAX_SHORT_TEXT: usize = 8 << 10;

/// The most that a cluster's name is made from. All public roots together are less.
const MAX_NAMING_TEXT: usize = 256 << 10;

/// One object's CA certificates, or its revocation lists.
pub struct CaEntry {
    digest: String,
    /// As Envoy gets it.
    pub pem: Rope,
    /// As its author wrote it, and that as the inside of a JSON string. `None` if it is too long to
    /// be of use.
    written: Option<String>,
    escaped: Option<String>,
}

impl CaEntry {
    pub fn new(text: &str, pem: String) -> Self {
        let written = format!("{}\n", text.trim_end());
        let escaped = (written.len() <= MAX_NAMING_TEXT).then(|| {
            let quoted = Value::from(&*written).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        });
        Self {
            digest: digest(&written, DIGITS),
            pem: Rope::new(pem.into(), Vec::new()),
            written: (written.len() <= MAX_SHORT_TEXT).then_some(written),
            escaped,
        }
    }
}

impl PartialEq for CaEntry {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl fmt::Debug for CaEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CaEntry({})", self.digest)
    }
}

/// What is known of a certificate besides its text.
#[derive(Default, PartialEq, Eq)]
pub struct CertificateDetails {
    pub dns_names: Box<[Box<str>]>,
    /// Envoy's QUIC can sign with its key.
    pub suits_quic: bool,
    pub staple: Staple,
}

/// A Secret's `tls.ocsp-staple`.
#[derive(Default, PartialEq, Eq)]
pub enum Staple {
    #[default]
    Absent,
    Response(Box<[u8]>),
    /// Envoy would reject the certificate for it, so it is left out.
    Unusable,
}

#[derive(Debug, PartialEq)]
pub struct CaBundle {
    /// Of its secret. It comes from the content.
    pub name: Arc<str>,
    pub entries: Box<[Arc<CaEntry>]>,
}

impl CaBundle {
    pub fn new(entries: Vec<Arc<CaEntry>>) -> Self {
        let digests: String = entries.iter().map(|entry| &*entry.digest).collect();
        Self {
            // No Secret's name has a colon.
            name: format!("ca:{}", digest(digests, DIGITS)).into(),
            entries: entries.into(),
        }
    }

    /// Its entries are not ours to know.
    pub fn foreign(name: Arc<str>) -> Self {
        Self {
            name,
            entries: Box::default(),
        }
    }

    /// For the released fields that hold a copy: the PEM text, or nothing if it is over 8 KiB.
    pub fn short_text(&self) -> String {
        let texts = self.texts(|entry| &entry.written, MAX_SHORT_TEXT);
        texts.unwrap_or_default().concat()
    }

    /// The pieces that stand for it in a cluster's name: its text as a JSON string, unless that is very long.
    pub fn naming_text(&self) -> Vec<&str> {
        // Escapes make the text a little longer.
        match self.texts(|entry| &entry.escaped, 2 * MAX_NAMING_TEXT) {
            Some(texts) if !texts.is_empty() => [&["\""], &texts[..], &["\""]].concat(),
            _ => vec![&self.name],
        }
    }

    fn texts(&self, text: fn(&CaEntry) -> &Option<String>, limit: usize) -> Option<Vec<&str>> {
        let texts = self.entries.iter().map(|entry| text(entry).as_deref());
        let texts: Vec<_> = texts.collect::<Option<_>>()?;
        let length: usize = texts.iter().map(|text| text.len()).sum();
        (length <= limit).then_some(texts)
    }
}
