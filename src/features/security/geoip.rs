//! Where a client is, for `authorization`. Envoy looks the address up in the EnvoyProxy's databases,
//! and writes what it finds to headers of ours.

#[cfg(test)]
#[path = "geoip/tests.rs"]
mod tests;

use std::sync::Arc;

use envoy_types::pb::{
    envoy::{
        config::common::mutation_rules::v3::{self as rules, header_mutation::Action},
        extensions::{
            filters::http::{
                geoip::v3::Geoip,
                header_mutation::v3::{HeaderMutation, Mutations},
            },
            geoip_providers::{
                common::v3::{
                    CommonGeoipProviderConfig, common_geoip_provider_config::GeolocationFieldKeys,
                },
                maxmind::v3::MaxMindConfig,
            },
        },
    },
    xds::r#type::matcher::v3::matcher::matcher_list::Predicate,
};

use crate::{
    api::section,
    envoy::{any, extension},
    features::{
        feature::Feature,
        output::{Output, matcher},
        switch::Switch,
    },
    field_error::{FieldError, require},
    model::{Effects, EnvoyVersion, GeoDatabase, GeoDatabases, Prerequisite},
};

pub const FEATURE: Feature = Feature {
    row_filters: &[|| SWITCH.row_filter()],
    ..Feature::NONE
};

const SWITCH: Switch = Switch::of_security_policy("envoy.filters.http.geoip");
const LOCATES: EnvoyVersion = EnvoyVersion(39);

/// One thing that a database knows of an address.
#[derive(Clone, Copy)]
struct Fact {
    header: &'static str,
    database: GeoDatabase,
}

const fn fact(header: &'static str, database: GeoDatabase) -> Fact {
    Fact { header, database }
}

const COUNTRY: Fact = fact("x-gatewright-geo-country", GeoDatabase::Country);
const REGION: Fact = fact("x-gatewright-geo-region", GeoDatabase::City);
const CITY: Fact = fact("x-gatewright-geo-city", GeoDatabase::City);
const ASN: Fact = fact("x-gatewright-geo-asn", GeoDatabase::Asn);
const ISP: Fact = fact("x-gatewright-geo-isp", GeoDatabase::Isp);
const ANONYMOUS: Fact = fact("x-gatewright-geo-anonymous", GeoDatabase::Anonymous);
const VPN: Fact = fact("x-gatewright-geo-vpn", GeoDatabase::Anonymous);
const HOSTING: Fact = fact("x-gatewright-geo-hosting", GeoDatabase::Anonymous);
const TOR: Fact = fact("x-gatewright-geo-tor", GeoDatabase::Anonymous);
const PROXY: Fact = fact("x-gatewright-geo-proxy", GeoDatabase::Anonymous);
const FACTS: [Fact; 10] = [
    COUNTRY, REGION, CITY, ASN, ISP, ANONYMOUS, VPN, HOSTING, TOR, PROXY,
];

section! {
    /// All of its fields have to match. Each needs its database in the EnvoyProxy's geoIP.
    Location {
        /// An ISO 3166-1 code, such as DE.
        country: Option<String>,
        /// An ISO 3166-2 code, without the country's.
        region: Option<String>,
        /// Its English name.
        city: Option<String>,
        /// The number of the autonomous system.
        asn: Option<u32>,
        /// The name of the internet service provider.
        isp: Option<String>,
        anonymous: Anonymity,
    }
}

section! {
    /// Whether the address hides a client.
    Anonymity {
        /// In any way.
        is_anonymous: Option<bool>,
        /// It is a VPN's.
        #[serde(rename = "isVPN")]
        is_vpn: Option<bool>,
        /// It is a hosting provider's.
        is_hosting: Option<bool>,
        /// It is a Tor exit's.
        is_tor: Option<bool>,
        /// It is a public proxy's.
        is_proxy: Option<bool>,
    }
}

impl Location {
    /// Its conditions. `field` is its path in the spec.
    pub fn predicates(
        &self,
        field: &str,
        output: &mut Output,
    ) -> Result<Vec<Predicate>, FieldError> {
        let flag = |value: Option<bool>| value.map(|value| value.to_string());
        let anonymous = &self.anonymous;
        let wanted = [
            (COUNTRY, self.country.clone()),
            (REGION, self.region.clone()),
            (CITY, self.city.clone()),
            (ASN, self.asn.map(|number| number.to_string())),
            (ISP, self.isp.clone()),
            (ANONYMOUS, flag(anonymous.is_anonymous)),
            (VPN, flag(anonymous.is_vpn)),
            (HOSTING, flag(anonymous.is_hosting)),
            (TOR, flag(anonymous.is_tor)),
            (PROXY, flag(anonymous.is_proxy)),
        ];
        let mut all = Vec::new();
        for (fact, value) in wanted {
            let Some(value) = value else { continue };
            output
                .needs
                .demand(Prerequisite::Database(fact.database), field);
            all.push(matcher::request_header_is_like(fact.header, value));
        }
        require(!all.is_empty(), field, "has an entry that sets nothing")?;
        output.needs.envoy(LOCATES, field);
        output.checks().locates_client = true;
        Ok(all)
    }
}

/// For a rule whose policy locates clients.
pub fn effects(databases: &GeoDatabases) -> Arc<Effects> {
    let headers = FACTS.map(|fact| fact.header.to_owned());
    let removal = |header| rules::HeaderMutation {
        action: Some(Action::Remove(header)),
    };
    // Envoy leaves a client's own header alone if the database lacks the address.
    let without_claims = HeaderMutation {
        mutations: Some(Mutations {
            request_mutations: headers.clone().map(removal).into(),
            ..Default::default()
        }),
        ..Default::default()
    };
    let look_up = Geoip {
        provider: Some(extension(
            "envoy.geoip_providers.maxmind",
            &provider(databases),
        )),
        ..Default::default()
    };
    let mut output = Output::default();
    SWITCH.always_run(&mut output, vec![any(&without_claims), any(&look_up)]);
    output.route.fields.request_headers_to_remove = headers.into();
    Arc::new(output.finish(&"databases".into()))
}

fn provider(databases: &GeoDatabases) -> MaxMindConfig {
    let path = |database| databases.0.get(&database).cloned().unwrap_or_default();
    let header = |fact: Fact| {
        let is_known = databases.serve(fact.database);
        if is_known {
            fact.header.into()
        } else {
            String::new()
        }
    };
    let headers = GeolocationFieldKeys {
        country: header(COUNTRY),
        region: header(REGION),
        city: header(CITY),
        asn: header(ASN),
        isp: header(ISP),
        anon: header(ANONYMOUS),
        anon_vpn: header(VPN),
        anon_hosting: header(HOSTING),
        anon_tor: header(TOR),
        anon_proxy: header(PROXY),
        ..Default::default()
    };
    MaxMindConfig {
        country_db_path: path(GeoDatabase::Country),
        city_db_path: path(GeoDatabase::City),
        asn_db_path: path(GeoDatabase::Asn),
        isp_db_path: path(GeoDatabase::Isp),
        anon_db_path: path(GeoDatabase::Anonymous),
        common_provider_config: Some(CommonGeoipProviderConfig {
            geo_field_keys: Some(headers),
            ..Default::default()
        }),
    }
}
