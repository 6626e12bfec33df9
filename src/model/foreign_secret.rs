//! A certificate or CA that Envoy gets from an SDS server in its pod. We never see it.

use std::sync::Arc;

use super::{
    backend::Certificate,
    ca::{CertificateDetails, Staple},
};
use crate::{api::backend::Material, envoy::foreign_secret};

const MAX_NAME: usize = 1024;

pub struct ForeignSecret(pub Arc<str>);

impl ForeignSecret {
    /// Of a Secret that [refers to one](Material::refers_to_sds).
    pub fn of(material: &Material) -> Result<Self, &'static str> {
        let value = |key| {
            material
                .others
                .get(key)
                .map_or("", |text| text.trim_start_matches('\u{feff}').trim())
        };
        let name = value("secretName");
        if name.is_empty() || name.len() > MAX_NAME {
            return Err("secretName must have 1 to 1024 bytes");
        }
        let name = foreign_secret(value("url"), name);
        let name = name.ok_or("url must be unix:// and the absolute path of a socket")?;
        Ok(Self(name.into()))
    }

    pub fn certificate(self) -> Certificate {
        Certificate {
            name: self.0,
            chain: String::new(),
            key: String::new(),
            details: CertificateDetails {
                dns_names: Box::default(),
                suits_quic: true,
                staple: Staple::Absent,
            },
        }
    }
}
