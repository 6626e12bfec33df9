//! The requests that a rule counts, and what it counts them by.

use std::collections::BTreeSet;

use envoy_types::pb::{
    envoy::{
        config::route::v3::{
            QueryParameterMatcher,
            query_parameter_matcher::QueryParameterMatchSpecifier,
            rate_limit::action::{self, ActionSpecifier},
        },
        r#type::matcher::v3::{
            AddressMatcher, HttpRequestQueryParamMatchInput, StringMatcher, string_matcher,
        },
    },
    xds::{
        core::v3::CidrRange,
        r#type::matcher::v3::{matcher::matcher_list::Predicate, string_matcher::MatchPattern},
    },
};
use ipnet::IpNet;

use crate::{
    api::{choice, section},
    envoy::{any, exactly, flag, header_matcher, matching, number, regex},
    features::{
        numbers::at_most,
        output::matcher,
        pattern::{PathMatch, PathType},
        text::{check_header_name, check_regex, check_text, parse_range},
    },
    field_error::{FieldError, require},
};

/// As in Envoy Gateway's CRD.
const MAX_TEXT: usize = 1024;
/// Any bytes.
const ANYTHING: &str = r"\C*";

section! {
    /// A request has to match all of its parts.
    Selector {
        /// It has all of these.
        headers: Vec<Named>,
        /// It has any of these.
        methods: Vec<Method>,
        path: Option<PathMatch>,
        #[serde(rename = "sourceCIDR")]
        source_cidr: Option<Source>,
        /// It has all of these.
        query_params: Vec<Named>,
    }
}

section! {
    /// A header or a query parameter.
    Named {
        /// With Distinct, each value is counted apart. Default: Exact.
        r#type: NamedType,
        /// Its name.
        name: String,
        /// The text or expression.
        value: Option<String>,
        /// Match the requests that do not have it.
        invert: bool,
    }
}

choice!(NamedType: Exact | RegularExpression | Distinct);

section! {
    /// An HTTP method.
    Method {
        /// Such as GET.
        value: String,
        /// Match all other methods.
        invert: bool,
    }
}

section! {
    /// The client's address.
    Source {
        /// With Distinct, each address is counted apart. Default: Exact.
        r#type: SourceType,
        /// A CIDR.
        value: String,
        /// Match all other addresses.
        invert: bool,
    }
}

choice!(SourceType: Exact | Distinct);

/// One entry of the descriptor that a request is counted under. Keys are named as in Envoy Gateway.
pub struct Condition {
    pub key: String,
    subject: Subject,
    is_inverted: bool,
}

enum Subject {
    Header(String, Text),
    Parameter(String, Text),
    Address { range: IpNet, is_distinct: bool },
}

enum Text {
    Exact(String),
    Expression(String),
    Distinct,
}

impl Selector {
    pub fn size(&self) -> usize {
        let single = usize::from(self.path.is_some()) + usize::from(self.source_cidr.is_some());
        self.headers.len() + self.methods.len() + self.query_params.len() + single
    }

    pub fn path(&self) -> Option<&PathMatch> {
        self.path.as_ref()
    }

    pub fn expressions(&self) -> usize {
        let named = self.headers.iter().chain(&self.query_params);
        let paths = self
            .path
            .iter()
            .filter(|path| path.r#type == PathType::RegularExpression);
        named
            .filter(|each| each.r#type == NamedType::RegularExpression)
            .count()
            + paths.count()
    }
}

/// Of all the selectors of the rule with the number `rule`. Error paths start inside the rule.
pub fn conditions(selectors: &[Selector], rule: usize) -> Result<Vec<Condition>, FieldError> {
    let (mut all, mut named) = (Vec::new(), 0);
    let mut add = |key: String, subject, is_inverted| {
        all.push(Condition {
            key,
            subject,
            is_inverted,
        });
    };
    let mut next_key = || {
        named += 1;
        format!("rule-{rule}-match-{}", named - 1)
    };
    for (index, selector) in selectors.iter().enumerate() {
        let at = |field: &str| format!("clientSelectors[{index}].{field}");
        require(
            selector.size() > 0,
            &format!("clientSelectors[{index}]"),
            "selects nothing",
        )?;
        for header in &selector.headers {
            let (field, name) = (at("headers"), &header.name);
            check_header_name(&field, name.strip_prefix(':').unwrap_or(name))?;
            add(
                next_key(),
                Subject::Header(name.clone(), header.text(&field)?),
                header.invert,
            );
        }
        if let Some(path) = &selector.path {
            let expression = path
                .expression()
                .map_err(|error| error.within(&at("path")))?;
            let subject = Subject::Header(":path".into(), Text::Expression(expression));
            add(format!("rule-{rule}-path"), subject, path.invert);
        }
        if let Some(source) = &selector.source_cidr {
            let range = parse_range(&at("sourceCIDR.value"), &source.value)?;
            let address = |is_distinct| Subject::Address { range, is_distinct };
            add(
                "masked_remote_address".into(),
                address(false),
                source.invert,
            );
            if source.r#type == SourceType::Distinct {
                add("remote_address".into(), address(true), source.invert);
            }
        }
        for parameter in &selector.query_params {
            let (field, name) = (at("queryParams"), &parameter.name);
            require(
                !name.is_empty() && name.len() <= MAX_TEXT,
                &field,
                "needs a name of at most 1024 bytes",
            )?;
            add(
                next_key(),
                Subject::Parameter(name.clone(), parameter.text(&field)?),
                parameter.invert,
            );
        }
    }
    let methods: Vec<_> = selectors
        .iter()
        .flat_map(|selector| &selector.methods)
        .collect();
    if !methods.is_empty() {
        let (expression, is_inverted) = method_expression(&methods)?;
        let subject = Subject::Header(":method".into(), Text::Expression(expression));
        add(format!("rule-{rule}-method"), subject, is_inverted);
    }
    Ok(all)
}

/// Inverted methods are left out together, and then the others say no more.
fn method_expression(methods: &[&Method]) -> Result<(String, bool), FieldError> {
    let mut sides = [BTreeSet::new(), BTreeSet::new()];
    for method in methods {
        check_header_name("clientSelectors.methods", &method.value)?;
        sides[usize::from(method.invert)].insert(regex_syntax::escape(&method.value));
    }
    let [wanted, left_out] = sides;
    let is_inverted = !left_out.is_empty();
    let listed = if is_inverted {
        &left_out - &wanted
    } else {
        wanted
    };
    Ok((
        format!("(?:{})", Vec::from_iter(listed).join("|")),
        is_inverted,
    ))
}

impl Named {
    fn text(&self, field: &str) -> Result<Text, FieldError> {
        let value = self.value.as_deref().unwrap_or_default();
        at_most(field, value.len(), MAX_TEXT, "bytes in a value")?;
        check_text(field, value)?;
        match (self.r#type, self.value.clone()) {
            (NamedType::Distinct, None) if !self.invert => Ok(Text::Distinct),
            (NamedType::Distinct, _) => Err(FieldError::new(
                field,
                "Distinct takes no value and no invert",
            )),
            (NamedType::Exact, Some(value)) => Ok(Text::Exact(value)),
            (NamedType::RegularExpression, Some(value)) if !value.is_empty() => {
                check_regex(field, &value).map(|()| Text::Expression(value))
            }
            _ => Err(FieldError::new(field, "needs a value")),
        }
    }
}

impl Text {
    fn for_action(&self) -> StringMatcher {
        let expression = match self {
            Self::Exact(text) => return exactly(text),
            Self::Expression(expression) => expression,
            Self::Distinct => ANYTHING,
        };
        matching(string_matcher::MatchPattern::SafeRegex(regex(expression)))
    }

    fn for_predicate(&self) -> MatchPattern {
        match self {
            Self::Exact(text) => MatchPattern::Exact(text.clone()),
            Self::Expression(expression) => matcher::regex(expression.clone()),
            Self::Distinct => matcher::regex(ANYTHING.into()),
        }
    }
}

impl Condition {
    pub fn is_on_address(&self) -> bool {
        matches!(self.subject, Subject::Address { .. })
    }

    /// Of its entry. Empty if each of a request's is counted apart.
    pub fn value(&self) -> String {
        match &self.subject {
            Subject::Header(_, Text::Distinct)
            | Subject::Parameter(_, Text::Distinct)
            | Subject::Address {
                is_distinct: true, ..
            } => String::new(),
            Subject::Address { range, .. } if self.is_inverted => format!("invert:{range}"),
            Subject::Address { range, .. } => range.to_string(),
            Subject::Header(..) | Subject::Parameter(..) => self.key.clone(),
        }
    }

    /// Gives a request that meets it the entry. Any other gets no descriptor.
    pub fn action(&self) -> ActionSpecifier {
        let (descriptor_key, descriptor_value) = (self.key.clone(), self.value());
        let expect_match = flag(!self.is_inverted);
        match &self.subject {
            Subject::Header(name, Text::Distinct) => {
                ActionSpecifier::RequestHeaders(action::RequestHeaders {
                    header_name: name.clone(),
                    descriptor_key,
                    skip_if_absent: false,
                })
            }
            Subject::Header(name, text) => {
                ActionSpecifier::HeaderValueMatch(action::HeaderValueMatch {
                    descriptor_key,
                    descriptor_value,
                    expect_match,
                    headers: vec![header_matcher(name, text.for_action())],
                    ..Default::default()
                })
            }
            Subject::Parameter(name, Text::Distinct) => {
                ActionSpecifier::QueryParameters(action::QueryParameters {
                    query_parameter_name: name.clone(),
                    descriptor_key,
                    skip_if_absent: false,
                })
            }
            Subject::Parameter(name, text) => {
                let parameter = QueryParameterMatcher {
                    name: name.clone(),
                    query_parameter_match_specifier: Some(
                        QueryParameterMatchSpecifier::StringMatch(text.for_action()),
                    ),
                };
                ActionSpecifier::QueryParameterValueMatch(action::QueryParameterValueMatch {
                    descriptor_key,
                    descriptor_value,
                    expect_match,
                    query_parameters: vec![parameter],
                    ..Default::default()
                })
            }
            Subject::Address { range, is_distinct } => {
                let range = CidrRange {
                    address_prefix: range.addr().to_string(),
                    prefix_len: number(range.prefix_len().into()),
                };
                ActionSpecifier::RemoteAddressMatch(action::RemoteAddressMatch {
                    descriptor_key,
                    descriptor_value: if *is_distinct {
                        "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%".into()
                    } else {
                        descriptor_value
                    },
                    address_matcher: Some(AddressMatcher {
                        ranges: vec![range],
                        invert_match: self.is_inverted,
                    }),
                    ..Default::default()
                })
            }
        }
    }

    /// Holds for the requests that [`Self::action`] gives the entry.
    pub fn predicate(&self) -> Predicate {
        let plain = match &self.subject {
            Subject::Header(name, text) => {
                matcher::request_header_matches(name, text.for_predicate())
            }
            Subject::Parameter(name, text) => {
                let input = HttpRequestQueryParamMatchInput {
                    query_param: name.clone(),
                };
                matcher::input_matches(any(&input), text.for_predicate())
            }
            Subject::Address { range, .. } => matcher::client_in(&[*range]),
        };
        matcher::unless(self.is_inverted, plain)
    }
}
