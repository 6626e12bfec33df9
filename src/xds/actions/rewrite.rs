//! Changes to a request's host and path.

use envoy_types::pb::{
    envoy::{
        config::route::v3::route_action::HostRewriteSpecifier,
        r#type::matcher::v3::RegexMatchAndSubstitute,
    },
    google::protobuf::BoolValue,
};

use crate::{
    envoy::regex,
    model::rule_body::{HostEdit, PathEdit, RegexRewrite},
};

pub fn host(edit: &HostEdit) -> HostRewriteSpecifier {
    match edit {
        HostEdit::Literal(host) => HostRewriteSpecifier::HostRewriteLiteral(host.clone()),
        HostEdit::Header(name) => HostRewriteSpecifier::HostRewriteHeader(name.to_string()),
        HostEdit::Backend => HostRewriteSpecifier::AutoHostRewrite(BoolValue { value: true }),
        HostEdit::FromPath(rewrite) => {
            HostRewriteSpecifier::HostRewritePathRegex(as_written(rewrite))
        }
    }
}

/// `prefix` is the matched path.
pub fn path(edit: &PathEdit, prefix: &str) -> RegexMatchAndSubstitute {
    let prefix = regex_syntax::escape(prefix.trim_end_matches('/'));
    let (pattern, substitution) = match edit {
        PathEdit::Whole(path) if path.is_empty() => ("^/.*$".to_owned(), "/"),
        PathEdit::Whole(path) => ("^/.*$".to_owned(), path.as_str()),
        PathEdit::Prefix(replacement) => match replacement.trim_end_matches('/') {
            "" => (format!("^{prefix}/*"), "/"),
            replacement => (format!("^{prefix}"), replacement),
        },
        PathEdit::Matches(rewrite) => return as_written(rewrite),
    };
    // A backslash would refer to a group.
    RegexMatchAndSubstitute {
        pattern: Some(regex(&pattern)),
        substitution: substitution.replace('\\', r"\\"),
    }
}

fn as_written(rewrite: &RegexRewrite) -> RegexMatchAndSubstitute {
    RegexMatchAndSubstitute {
        pattern: Some(regex(&rewrite.pattern)),
        substitution: rewrite.substitution.clone(),
    }
}
