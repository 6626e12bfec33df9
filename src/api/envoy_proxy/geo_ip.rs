//! `spec.geoIP`.

use super::extensions::LocalFile;
use crate::api::section;

section! {
    /// The databases for a SecurityPolicy's clientIPGeoLocations. Each must be a file in the proxy's container.
    GeoIp { provider: GeoIpProvider, }
}

section! { GeoIpProvider { r#type: String, max_mind: MaxMind, } }
section! { Database { local: LocalFile, } }

section! {
    MaxMind {
        city_db_source: Database,
        country_db_source: Database,
        asn_db_source: Database,
        isp_db_source: Database,
        anonymous_ip_db_source: Database,
    }
}
