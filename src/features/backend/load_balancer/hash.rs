//! Sends requests that have something in common to the same endpoint.

use std::collections::BTreeMap;

use envoy_types::pb::{
    envoy::{
        config::route::v3::route_action::{
            HashPolicy,
            hash_policy::{self as pb, PolicySpecifier},
        },
        extensions::load_balancing_policies::{
            common::v3::locality_lb_config::LocalityWeightedLbConfig, maglev::v3::Maglev,
        },
    },
    google::protobuf::UInt64Value,
};

use crate::{
    api::{choice, section},
    features::{
        numbers::{at_most, in_range},
        output::Output,
        text::{check_header_name, check_text, envoy_duration},
    },
    field_error::{FieldError, require},
};

/// Envoy's limit.
const MAX_TABLE: u32 = 5_000_011;
const DEFAULT_TABLE: u32 = 65_537;
/// Envoy packs a table, with 16 endpoints this tightly.
const ENTRIES_IN_A_BYTE: usize = 2;

// Each rule has a copy of these.
const MAX_ITEMS: usize = 16;
const MAX_TEXT: usize = 256;

section! {
    /// For type ConsistentHash. A request that lacks what is hashed goes to any endpoint.
    ConsistentHash {
        /// What is hashed. TCP, TLS and UDP routes have only SourceIP.
        r#type: Option<Hashed>,
        /// For type Header. Headers replaces it.
        header: Named,
        /// For type Headers.
        headers: Vec<Named>,
        cookie: Cookie,
        /// For type QueryParams.
        query_params: Vec<Named>,
        /// A prime, well above the number of endpoints. Default: 65537.
        #[schemars(range(min = 2, max = 5_000_011))]
        table_size: Option<u32>,
    }
}

choice!(Hashed: SourceIP | Header | Headers | Cookie | QueryParams);

section! {
    Named {
        /// Its name.
        name: String,
    }
}

section! {
    /// For type Cookie.
    Cookie {
        /// Its name.
        name: String,
        /// If set, a client that lacks the cookie is given one for this long. 0s is for its session.
        ttl: Option<String>,
        /// Of the cookie that is given, such as SameSite.
        attributes: BTreeMap<String, String>,
    }
}

impl ConsistentHash {
    pub fn compile(&self, output: &mut Output) -> Result<Maglev, FieldError> {
        let size = in_range("tableSize", self.table_size, 2..=MAX_TABLE)?;
        require(size.is_none_or(is_prime), "tableSize", "must be a prime")?;
        let policy = |source| HashPolicy {
            policy_specifier: Some(source),
            terminal: false,
        };
        output.route.action.hash_policy = self.sources()?.into_iter().map(policy).collect();
        output.cluster.settings.balancing.hashes_source_ip = self.r#type == Some(Hashed::SourceIP);
        let excess = size.unwrap_or_default().saturating_sub(DEFAULT_TABLE);
        output.cluster.settings.balancing.table_weight = excess as usize / ENTRIES_IN_A_BYTE;
        Ok(Maglev {
            table_size: size.map(|size| UInt64Value { value: size.into() }),
            locality_weighted_lb_config: Some(LocalityWeightedLbConfig {}),
            ..Default::default()
        })
    }

    fn sources(&self) -> Result<Vec<PolicySpecifier>, FieldError> {
        match self.r#type {
            Some(Hashed::SourceIP) => {
                let address = pb::ConnectionProperties { source_ip: true };
                Ok(vec![PolicySpecifier::ConnectionProperties(address)])
            }
            Some(Hashed::Header) => Ok(vec![header("header.name", &self.header.name)?]),
            Some(Hashed::Headers) => each("headers", &self.headers, header),
            Some(Hashed::Cookie) => {
                let cookie = self.cookie.compile();
                let cookie = cookie.map_err(|error| error.within("cookie"))?;
                Ok(vec![PolicySpecifier::Cookie(cookie)])
            }
            Some(Hashed::QueryParams) => each("queryParams", &self.query_params, query_parameter),
            None => Err(FieldError::new("type", "required")),
        }
    }
}

fn is_prime(number: u32) -> bool {
    (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}

fn each(
    field: &str,
    items: &[Named],
    source: fn(&str, &str) -> Result<PolicySpecifier, FieldError>,
) -> Result<Vec<PolicySpecifier>, FieldError> {
    at_most(field, items.len(), MAX_ITEMS, "items")?;
    let one =
        |(index, item): (usize, &Named)| source(&format!("{field}[{index}].name"), &item.name);
    items.iter().enumerate().map(one).collect()
}

fn check_name(field: &str, name: &str) -> Result<(), FieldError> {
    require(!name.is_empty(), field, "required")?;
    at_most(field, name.len(), MAX_TEXT, "bytes")?;
    check_text(field, name)
}

fn header(field: &str, name: &str) -> Result<PolicySpecifier, FieldError> {
    check_name(field, name)?;
    // `:path` and the like can be hashed too.
    check_header_name(field, name.strip_prefix(':').unwrap_or(name))?;
    Ok(PolicySpecifier::Header(pb::Header {
        header_name: name.into(),
        regex_rewrite: None,
    }))
}

fn query_parameter(field: &str, name: &str) -> Result<PolicySpecifier, FieldError> {
    check_name(field, name)?;
    let parameter = pb::QueryParameter { name: name.into() };
    Ok(PolicySpecifier::QueryParameter(parameter))
}

impl Cookie {
    fn compile(&self) -> Result<pb::Cookie, FieldError> {
        check_cookie_name("name", &self.name)?;
        at_most("attributes", self.attributes.len(), MAX_ITEMS, "items")?;
        let mut attributes = Vec::new();
        for (name, value) in self.attributes.clone() {
            check_cookie_name("attributes", &name)?;
            let field = format!("attributes.{name}");
            at_most(&field, value.len(), MAX_TEXT, "bytes")?;
            check_text(&field, &value)?;
            require(!value.contains(';'), &field, "has a semicolon")?;
            attributes.push(pb::CookieAttribute { name, value });
        }
        Ok(pb::Cookie {
            name: self.name.clone(),
            ttl: envoy_duration("ttl", self.ttl.as_deref())?,
            attributes,
            ..Default::default()
        })
    }
}

fn check_cookie_name(field: &str, name: &str) -> Result<(), FieldError> {
    check_name(field, name)?;
    require(
        !name.contains([';', '=', ' ', '\t']),
        field,
        "a name cannot have a space, a semicolon or an equals sign",
    )
}
