//! The HTTPRouteFilters that one route names, each read and checked once.

use std::{collections::HashMap, rc::Rc, sync::Arc};

use serde_json::Value;

use crate::{
    api::{
        Kind, ObjectKey, Reference, parse_noting_unknown,
        route::extension::{
            self as spec, BodyType, CookieMatchType, FilterSpec, HostSource, Substitution,
        },
    },
    features::{
        credential_injection::Credential,
        text::{Format, check_editable_header, check_header_name, check_regex, check_text},
    },
    field_error::{FieldError, require},
    json,
    model::rule_body::{DirectResponse, HeaderWrite, HostEdit, NamedValue, RegexRewrite},
    resolve::reader::Reader,
};

const KIND: Kind = Kind::HTTPRouteFilter;
const BODY_KEY: &str = "response.body";
const CREDENTIAL_KEY: &str = "credential";

// Envoy Gateway's limits.
const MAX_MATCHES: usize = 8;
const MAX_COOKIES: usize = 16;
const MAX_COOKIE_NAME: usize = 256;
const MAX_COOKIE_VALUE: usize = 4096;
/// Gateway API's limit for a path. A pattern can repeat its substitution for each byte of a path.
const MAX_SUBSTITUTION: usize = 1024;

#[derive(Default)]
pub struct Extension {
    /// A request must have all cookies of one entry, if there is any.
    pub cookies: Vec<Arc<[NamedValue]>>,
    pub host: Option<HostEdit>,
    pub path: Option<Arc<RegexRewrite>>,
    pub forwards_host: Option<bool>,
    pub response: Option<Arc<DirectResponse>>,
    pub credential: Option<Arc<Credential>>,
    /// The first value that is not served as Envoy Gateway would.
    pub warning: Option<FieldError>,
}

#[derive(Clone)]
pub enum Unusable {
    Missing(String),
    Invalid(String),
}

pub struct Extensions<'a, 'store> {
    reader: &'a mut Reader<'store>,
    namespace: &'a str,
    known: HashMap<Box<str>, Result<Rc<Extension>, Unusable>>,
    /// Of all that has been read. A small route can name thousands of large filters.
    size: usize,
}

pub fn is_extension(reference: &Reference) -> bool {
    reference.kind_or(KIND) == Some(KIND)
}

impl<'a, 'store> Extensions<'a, 'store> {
    pub fn new(reader: &'a mut Reader<'store>, namespace: &'a str) -> Self {
        Self {
            reader,
            namespace,
            known: HashMap::new(),
            size: 0,
        }
    }

    /// What messages call a filter.
    pub fn title(&self, name: &str) -> String {
        format!("{KIND} {}/{name}", self.namespace)
    }

    pub fn get(&mut self, name: &str) -> Result<Rc<Extension>, Unusable> {
        if let Some(known) = self.known.get(name) {
            return known.clone();
        }
        let result = self.read(name).map(Rc::new);
        self.known.insert(name.into(), result.clone());
        result
    }

    fn read(&mut self, name: &str) -> Result<Extension, Unusable> {
        let title = self.title(name);
        let limit = self.reader.installation.limits.route_size;
        if self.size > limit.0 {
            return Err(Unusable::Invalid(format!(
                "{title}: the route's filters come to more than {limit}; the installer can raise \
                 limits.routeSize"
            )));
        }
        let key = ObjectKey::new(self.namespace, name);
        let spec = self.reader.spec(KIND, &key).map_err(Unusable::Missing)?;
        self.size += json::weight(&spec);
        self.check(&spec)
            .map_err(|error| Unusable::Invalid(format!("{title}: {error}")))
    }

    fn check(&mut self, spec: &Value) -> Result<Extension, FieldError> {
        let (spec, unknown) = parse_noting_unknown::<FilterSpec>(spec, "spec")?;
        // It may have been meant to narrow the rule.
        if let Some(field) = unknown.first() {
            return Err(FieldError::new(field, "not supported"));
        }
        let mut extension = Extension {
            cookies: cookie_matches(&spec.matches)?,
            ..Extension::default()
        };
        if let Some(rewrite) = spec.url_rewrite {
            let host = rewrite.hostname.map(host_edit).transpose();
            extension.host = host.map_err(|error| error.within("spec.urlRewrite.hostname"))?;
            let path = rewrite
                .path
                .map(|path| regex_rewrite(path.replace_regex_match));
            extension.path = path
                .transpose()
                .map_err(|error| error.within("spec.urlRewrite.path.replaceRegexMatch"))?;
            extension.forwards_host = rewrite.append_x_forwarded_host;
        }
        if let Some(response) = &spec.direct_response {
            const FIELD: &str = "spec.directResponse";
            let mut warning = None;
            let response = self.response(response, &mut warning);
            extension.response = Some(response.map_err(|error| error.within(FIELD))?.into());
            extension.warning = warning.map(|warning| warning.within(FIELD));
        }
        if let Some(injection) = &spec.credential_injection {
            let credential = self
                .credential(injection)
                .map_err(|error| error.within("spec.credentialInjection"))?;
            extension.credential = Some(credential.into());
        }
        Ok(extension)
    }

    fn response(
        &mut self,
        spec: &spec::DirectResponse,
        warning: &mut Option<FieldError>,
    ) -> Result<DirectResponse, FieldError> {
        let status = u16::try_from(spec.status_code.unwrap_or(200))
            .ok()
            .filter(|status| (200..600).contains(status))
            .ok_or_else(|| FieldError::new("statusCode", "must be from 200 to 599"))?;
        let removes_none = spec.header.remove.is_empty();
        require(removes_none, "header.remove", "not supported")?;

        let compatibility = self.reader.installation.compatibility;
        let mut as_format = |field: &str, value: &str| {
            let format = Format::new(value, compatibility);
            if let Some(message) = format.warning {
                warning.get_or_insert_with(|| FieldError::new(field, message));
            }
            format.text
        };
        let content_type = spec.content_type.iter();
        let mut written: Vec<_> = content_type
            .map(|value| ("contentType", "content-type", value, false))
            .collect();
        for (field, headers, appends) in [
            ("header.add", &spec.header.add, true),
            ("header.set", &spec.header.set, false),
        ] {
            let all = headers.iter();
            written.extend(all.map(|each| (field, each.name.as_str(), &each.value, appends)));
        }
        let mut headers = Vec::new();
        for (field, name, value, appends) in written {
            check_editable_header(field, name)?;
            check_text(field, value)?;
            headers.push(HeaderWrite {
                name: name.into(),
                format: as_format(field, value),
                appends,
            });
        }
        let body = spec.body.as_ref().map(|body| self.body(body)).transpose();
        let body = body.map_err(|error| error.within("body"))?;
        let body = match String::from_utf8(body.unwrap_or_default()) {
            Ok(text) => as_format("body", &text).into_bytes(),
            Err(binary) => Format::of_binary(binary.as_bytes()),
        };
        self.size += body.len();
        Ok(DirectResponse {
            status,
            headers,
            body,
        })
    }

    fn body(&mut self, spec: &spec::Body) -> Result<Vec<u8>, FieldError> {
        if spec.r#type == BodyType::Inline {
            let text = spec.inline.clone().map(String::into_bytes);
            return text.ok_or_else(|| FieldError::new("inline", "required"));
        }
        let mistake = |message: String| FieldError::new("valueRef", message);
        let reference = spec.value_ref.as_ref();
        let reference = reference.ok_or_else(|| mistake("required".into()))?;
        let is_config_map = reference.kind_or(Kind::ConfigMap) == Some(Kind::ConfigMap);
        require(is_config_map, "valueRef", "must be a ConfigMap")?;
        let key = ObjectKey::new(self.namespace, &reference.name);
        let material = self.reader.material(Kind::ConfigMap, &key);
        let material = material.map_err(mistake)?;
        let only_binary = match material.binary.len() {
            1 if material.others.is_empty() => material.binary.values().next(),
            _ => None,
        };
        let binary = material.binary.get(BODY_KEY).or(only_binary);
        let text = material.entry(BODY_KEY).map(str::as_bytes);
        let body = binary.map(Vec::as_slice).or(text);
        body.map(<[u8]>::to_vec)
            .ok_or_else(|| mistake(format!("ConfigMap {key} has no key {BODY_KEY}")))
    }

    fn credential(&mut self, spec: &spec::CredentialInjection) -> Result<Credential, FieldError> {
        const FIELD: &str = "credential.valueRef";
        let header = spec.header.as_deref().filter(|name| !name.is_empty());
        let header = header.unwrap_or("Authorization");
        check_editable_header("header", header)?;

        let mistake = |message: String| FieldError::new(FIELD, message);
        let reference = spec.credential.value_ref.as_ref();
        let reference = reference.ok_or_else(|| mistake("required".into()))?;
        let is_secret = reference.kind_or(Kind::Secret) == Some(Kind::Secret);
        require(is_secret, FIELD, "must be a Secret")?;
        let key = reference.key(self.namespace);
        self.reader
            .permit((KIND, self.namespace), (Kind::Secret, &key))
            .map_err(|problem| mistake(problem.message))?;
        let material = self.reader.material(Kind::Secret, &key).map_err(mistake)?;
        // No other key will do, or a filter could send any Secret to a backend of its choice.
        let value = material.others.get(CREDENTIAL_KEY);
        let value =
            value.ok_or_else(|| mistake(format!("Secret {key} has no key {CREDENTIAL_KEY}")))?;
        self.size += value.len();
        Credential::new(&key, value, header, spec.overwrite.unwrap_or_default())
            .map_err(|why| mistake(format!("the {CREDENTIAL_KEY} in Secret {key} {why}")))
    }
}

fn cookie_matches(all: &[spec::CookieMatches]) -> Result<Vec<Arc<[NamedValue]>>, FieldError> {
    require_count("spec.matches", all.len(), 0, MAX_MATCHES)?;
    let mut checked = Vec::new();
    for (index, entry) in all.iter().enumerate() {
        let field = format!("spec.matches[{index}].cookies");
        require_count(&field, entry.cookies.len(), 1, MAX_COOKIES)?;
        let cookies = entry.cookies.iter().enumerate().map(|(index, spec)| {
            cookie(spec).map_err(|error| error.within(&format!("{field}[{index}]")))
        });
        checked.push(cookies.collect::<Result<_, _>>()?);
    }
    Ok(checked)
}

fn cookie(spec: &spec::CookieMatch) -> Result<NamedValue, FieldError> {
    require_count("name", spec.name.chars().count(), 1, MAX_COOKIE_NAME)?;
    require_count("value", spec.value.chars().count(), 1, MAX_COOKIE_VALUE)?;
    check_text("name", &spec.name)?;
    let is_regex = spec.r#type == CookieMatchType::RegularExpression;
    if is_regex {
        check_regex("value", &spec.value)?;
    }
    Ok(NamedValue {
        name: spec.name.as_str().into(),
        value: spec.value.as_str().into(),
        is_regex,
    })
}

fn require_count(field: &str, count: usize, least: usize, most: usize) -> Result<(), FieldError> {
    let message = format!("its length must be from {least} to {most}");
    require((least..=most).contains(&count), field, &message)
}

fn host_edit(spec: spec::HostRewrite) -> Result<HostEdit, FieldError> {
    match (spec.r#type, spec.header, spec.path_regex) {
        (Some(HostSource::Header), Some(name), None) => {
            check_header_name("header", name.strip_prefix(':').unwrap_or(&name))?;
            Ok(HostEdit::Header(name.into()))
        }
        (Some(HostSource::Backend), None, None) => Ok(HostEdit::Backend),
        (Some(HostSource::PathRegex), None, Some(regex)) => {
            let is_set = !regex.substitution.is_empty();
            require(is_set, "pathRegex.substitution", "required")?;
            let rewrite = regex_rewrite(Some(regex)).map_err(|error| error.within("pathRegex"))?;
            Ok(HostEdit::FromPath(rewrite))
        }
        _ => Err(FieldError::new(
            "",
            "needs a type, and of header and pathRegex just the one that the type names",
        )),
    }
}

fn regex_rewrite(spec: Option<Substitution>) -> Result<Arc<RegexRewrite>, FieldError> {
    const FIELD: &str = "substitution";
    let Substitution {
        pattern,
        substitution,
    } = spec.ok_or_else(|| FieldError::new("", "required"))?;
    check_regex("pattern", &pattern)?;
    require_count(FIELD, substitution.len(), 0, MAX_SUBSTITUTION)?;
    check_text(FIELD, &substitution)?;
    // Envoy takes a wrong reference, and then rewrites nothing. No group lacks a bracket.
    let most_groups = pattern.matches('(').count();
    let mut characters = substitution.chars();
    while characters.any(|c| c == '\\') {
        let is_valid = characters.next().is_some_and(|c| {
            c == '\\'
                || c.to_digit(10)
                    .is_some_and(|group| group as usize <= most_groups)
        });
        let message = "a backslash must come before another, or the number of one of the groups";
        require(is_valid, FIELD, message)?;
    }
    Ok(Arc::new(RegexRewrite {
        pattern,
        substitution,
    }))
}
