//! The MaxMind databases that a proxy's EnvoyProxy names.

use std::collections::BTreeMap;

use super::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GeoDatabase {
    Country,
    City,
    Asn,
    Isp,
    Anonymous,
}

impl GeoDatabase {
    /// Its field in the EnvoyProxy.
    pub fn field(self) -> &'static str {
        match self {
            Self::Country => "countryDbSource",
            Self::City => "cityDbSource",
            Self::Asn => "asnDbSource",
            Self::Isp => "ispDbSource",
            Self::Anonymous => "anonymousIpDbSource",
        }
    }
}

/// Each one's path.
#[derive(Clone, Debug, PartialEq)]
pub struct GeoDatabases(pub BTreeMap<GeoDatabase, String>);

impl GeoDatabases {
    pub fn of(settings: &Settings) -> Option<Self> {
        let sources = &settings.spec.geo_ip.as_ref()?.provider.max_mind;
        let all = [
            (GeoDatabase::Country, &sources.country_db_source),
            (GeoDatabase::City, &sources.city_db_source),
            (GeoDatabase::Asn, &sources.asn_db_source),
            (GeoDatabase::Isp, &sources.isp_db_source),
            (GeoDatabase::Anonymous, &sources.anonymous_ip_db_source),
        ];
        let paths = all.map(|(database, source)| (database, source.local.path.clone()));
        // Envoy takes no other name.
        let is_usable = |(_, path): &(_, String)| path.strip_suffix(".mmdb").is_some();
        Some(Self(paths.into_iter().filter(is_usable).collect()))
    }

    /// A database of cities also knows their countries.
    pub fn serve(&self, wanted: GeoDatabase) -> bool {
        self.0.contains_key(&wanted)
            || (wanted == GeoDatabase::Country && self.0.contains_key(&GeoDatabase::City))
    }
}
