//! What the filters of a rule, or of one of its backends, come to together.

use std::sync::Arc;

use super::extension::{Extension, Extensions, Unusable, is_extension};
use crate::{
    api::{
        Kind,
        route::{Filter, HeaderFilter, PathModifier, Rewrite},
    },
    compatibility::Compatibility,
    features::{credential_injection::Credential, text::Format},
    field_error::FieldError,
    model::{
        Problem, reason,
        rule_body::{Edits, HeaderEdits, HeaderWrite, HostEdit, NamedValue, PathEdit, Redirect},
    },
    resolve::checks::Position,
};

/// Of one rule. A takeover lists each.
const MAX_WARNINGS: usize = 16;

const INCOMPATIBLE_FILTERS: &str = "IncompatibleFilters";

/// Why a rule's HTTPRouteFilters cannot be served. Paths start inside the rule.
#[derive(Clone)]
pub enum FilterFault {
    Missing(FieldError),
    Invalid(Problem),
}

#[derive(Default)]
pub struct Combined {
    /// `None` if there are no filters.
    pub edits: Option<Box<Edits>>,
    pub cookies: Vec<Arc<[NamedValue]>>,
    pub credential: Option<Arc<Credential>>,
}

/// Reads the filters of one rule.
pub struct FilterReader<'a, 'reader, 'store> {
    pub extensions: &'a mut Extensions<'reader, 'store>,
    pub kind: Kind,
    pub compatibility: Compatibility,
    pub fault: Option<FilterFault>,
    /// The first thing that is not served as its author may expect.
    pub warnings: Vec<FieldError>,
}

impl FilterReader<'_, '_, '_> {
    /// `path` is that of the list, in the rule.
    pub fn combine(&mut self, filters: &[Filter], position: Position, path: &str) -> Combined {
        let mut combined = Combined::default();
        if filters.is_empty() {
            return combined;
        }
        let mut edits = Edits::default();
        for (index, filter) in filters.iter().enumerate() {
            let field = format!("{path}[{index}]");
            self.add_standard(filter, &mut edits, &field);
            let reference = filter.extension_ref.as_deref();
            let Some(reference) = reference.filter(|reference| is_extension(reference)) else {
                continue;
            };
            let extension = match self.extensions.get(&reference.name) {
                Ok(extension) => extension,
                Err(Unusable::Missing(message)) => {
                    let missing = FilterFault::Missing(FieldError::new(field, message));
                    self.fault.get_or_insert(missing);
                    continue;
                }
                Err(Unusable::Invalid(message)) => {
                    self.refuse(&field, &message);
                    continue;
                }
            };
            let title = self.extensions.title(&reference.name);
            if let Some(warning) = &extension.warning {
                self.warn(&field, format!("{title}: {warning}"));
            }
            if let Some(credential) = &extension.credential
                && combined.credential.replace(credential.clone()).is_some()
            {
                self.warn(&field, "replaces an earlier credentialInjection".into());
            }
            if position == Position::Backend {
                self.check_on_backend(&extension, &field, &title);
                continue;
            }
            self.add_rewrites(&extension, &mut edits, &field);
            self.add_response(&extension, &filters[..index], &mut edits, &field);
            if combined.cookies.is_empty() {
                combined.cookies.clone_from(&extension.cookies);
            } else if !extension.cookies.is_empty() {
                self.refuse(&field, "only one of a rule's filters can have matches");
            }
        }
        if combined.credential.is_some() && filters.iter().any(is_mirror) {
            self.warn(path, "mirrors do not get the injected credential".into());
        }
        combined.edits = Some(Box::new(edits));
        combined
    }

    /// One of Gateway API's own. Its values are checked with the rule's references.
    fn add_standard(&mut self, filter: &Filter, edits: &mut Edits, field: &str) {
        if let Some(headers) = &filter.request_header_modifier {
            let field = format!("{field}.requestHeaderModifier");
            self.add_headers(headers, &mut edits.request, &field);
        }
        if let Some(headers) = &filter.response_header_modifier {
            let field = format!("{field}.responseHeaderModifier");
            self.add_headers(headers, &mut edits.response, &field);
        }
        if let Some(Rewrite { hostname, path }) = filter.url_rewrite.as_deref() {
            let host = hostname.clone().map(HostEdit::Literal);
            self.set_url(host, path.as_ref().map(path_edit), edits, field);
        }
        if let Some(redirect) = &filter.request_redirect {
            edits.redirect.get_or_insert_with(|| Redirect {
                scheme: redirect.scheme.clone(),
                host: redirect.hostname.clone(),
                port: redirect.port,
                path: redirect.path.as_ref().map(path_edit),
                status: redirect.status_code,
            });
        }
    }

    fn add_headers(&mut self, filter: &HeaderFilter, edits: &mut HeaderEdits, field: &str) {
        for (list, headers, appends) in [("set", &filter.set, false), ("add", &filter.add, true)] {
            for (index, header) in headers.iter().enumerate() {
                let format = Format::new(&header.value, self.compatibility);
                if let Some(warning) = format.warning {
                    self.warn(&format!("{field}.{list}[{index}].value"), warning);
                }
                edits.written.push(HeaderWrite {
                    name: header.name.clone(),
                    format: format.text,
                    appends,
                });
            }
        }
        edits.removed.extend_from_slice(&filter.remove);
    }

    fn add_rewrites(&mut self, extension: &Extension, edits: &mut Edits, field: &str) {
        let path = extension.path.clone().map(PathEdit::Matches);
        self.set_url(extension.host.clone(), path, edits, field);
        if let Some(forwards_host) = extension.forwards_host {
            edits.hides_old_host = !forwards_host;
        }
    }

    fn set_url(
        &mut self,
        host: Option<HostEdit>,
        path: Option<PathEdit>,
        edits: &mut Edits,
        field: &str,
    ) {
        if host.is_some_and(|host| edits.host.replace(host).is_some()) {
            self.refuse(field, "an earlier filter rewrites the host already");
        }
        if path.is_some_and(|path| edits.path.replace(path).is_some()) {
            self.refuse(field, "an earlier filter rewrites the path already");
        }
    }

    /// The first direct response counts.
    fn add_response(
        &mut self,
        extension: &Extension,
        earlier: &[Filter],
        edits: &mut Edits,
        field: &str,
    ) {
        let (Some(response), None) = (&extension.response, &edits.answer) else {
            return;
        };
        if self.kind == Kind::GRPCRoute && response.status < 300 {
            let message = "a GRPCRoute's directResponse needs a statusCode of 300 or more, since \
                           it cannot carry the message of a call that succeeds";
            self.refuse(field, message);
        }
        if earlier.iter().any(is_mirror) {
            let error = FieldError::new(field, "a directResponse leaves no request to mirror");
            let problem = Problem::in_field(INCOMPATIBLE_FILTERS, error);
            self.fault.get_or_insert(FilterFault::Invalid(problem));
        }
        edits.answer = Some(response.clone());
    }

    /// Envoy chooses a backend too late for anything but a credential.
    fn check_on_backend(&mut self, extension: &Extension, field: &str, title: &str) {
        if extension.response.is_some() || !extension.cookies.is_empty() {
            let message = "directResponse and matches are not supported on a backend";
            self.refuse(field, &format!("{title}: {message}"));
        }
        if extension.host.is_some() || extension.path.is_some() {
            let message = format!("{title}: spec.urlRewrite has no effect on a backend");
            self.warn(field, message);
        }
    }

    fn refuse(&mut self, field: &str, message: &str) {
        let problem = Problem::in_field(reason::UNSUPPORTED_VALUE, FieldError::new(field, message));
        self.fault.get_or_insert(FilterFault::Invalid(problem));
    }

    fn warn(&mut self, field: &str, message: String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(FieldError::new(field, message));
        }
    }
}

fn is_mirror(filter: &Filter) -> bool {
    filter.request_mirror.is_some()
}

fn path_edit(path: &PathModifier) -> PathEdit {
    match &path.replace_full_path {
        Some(whole) => PathEdit::Whole(whole.clone()),
        None => PathEdit::Prefix(path.replace_prefix_match.clone().unwrap_or_default()),
    }
}
