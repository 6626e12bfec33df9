//! What an override answers instead.

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::{
                HeaderValueOption, SubstitutionFormatString,
                header_value_option::HeaderAppendAction::{
                    AppendIfExistsOrAdd, OverwriteIfExistsOrAdd,
                },
                substitution_format_string::Format::TextFormatSource,
            },
            route::v3::{
                RedirectAction,
                redirect_action::{PathRewriteSpecifier, SchemeRewriteSpecifier},
            },
        },
        extensions::http::custom_response::{
            local_response_policy::v3::LocalResponsePolicy,
            redirect_policy::v3::{RedirectPolicy, redirect_policy::RedirectActionSpecifier},
        },
    },
    google::protobuf::Any,
};

use crate::{
    api::{Kind, Reference, choice, route::Header, schema, section},
    compatibility::Compatibility,
    envoy::{any, formatted_header, inline, number},
    features::{
        context::Context,
        numbers::{at_most, number_in},
        text::{Format, check_editable_header, check_text},
    },
    field_error::{FieldError, require},
};

const BODY_KEY: &str = "response.body";
/// Where the references are, for a merged policy to tell whose they are.
const OVERRIDES: &[&str] = &["responseOverride"];
/// In each list, as in Gateway API.
const MAX_HEADERS: usize = 16;
const FOUND: u32 = 302;

section! {
    /// It replaces the whole response: no header or body of the original stays.
    Response {
        /// Default: the original's.
        status_code: Option<u32>,
        /// The Content-Type. Default: text/plain, if there is a body.
        content_type: String,
        body: Option<Body>,
        header: Headers,
    }
}

section! {
    /// Default: none.
    Body {
        /// Which of the other two fields has it. Default: Inline.
        r#type: BodyType,
        /// The text.
        inline: Option<String>,
        /// A ConfigMap in this namespace, with the text under `response.body` or as its only value.
        #[schemars(schema_with = "schema::any")]
        value_ref: Option<Reference>,
    }
}

choice!(BodyType: Inline | ValueRef);

section! {
    /// The response's headers.
    Headers {
        /// Each is added.
        #[schemars(length(max = 16))]
        add: Vec<Header>,
        /// Each replaces those of its name.
        #[schemars(length(max = 16))]
        set: Vec<Header>,
        /// Must be empty.
        remove: Vec<String>,
    }
}

section! {
    /// Another URL. It needs a hostname or a path, and the rest stays as in the request.
    Redirect {
        /// http or https.
        scheme: Option<String>,
        /// The host.
        hostname: Option<String>,
        /// The port.
        #[schemars(range(min = 1))]
        port: Option<u16>,
        path: Option<Path>,
        /// 301 or 302. Default: 302.
        status_code: Option<u32>,
    }
}

section! {
    /// The path.
    Path {
        /// Must be ReplaceFullPath.
        r#type: String,
        /// The whole path, and perhaps a query.
        replace_full_path: String,
    }
}

impl Response {
    /// Errors and warnings have their whole path, which `at` begins.
    pub fn build(&self, at: &str, context: &mut Context) -> Result<Any, FieldError> {
        let mut policy = LocalResponsePolicy {
            status_code: number_in(&format!("{at}.statusCode"), self.status_code, 200..=599)?,
            response_headers_to_add: self.headers(at, context)?,
            ..Default::default()
        };
        if let Some(body) = &self.body {
            let at = format!("{at}.body");
            let text = body.text(context).map_err(|error| error.within(&at))?;
            // Envoy rejects an empty source.
            if !text.is_empty() {
                policy.body_format = Some(SubstitutionFormatString {
                    format: Some(TextFormatSource(inline(&format(&at, &text, context)))),
                    ..Default::default()
                });
            }
        }
        Ok(any(&policy))
    }

    fn headers(
        &self,
        at: &str,
        context: &mut Context,
    ) -> Result<Vec<HeaderValueOption>, FieldError> {
        let Headers { add, set, remove } = &self.header;
        require(
            remove.is_empty(),
            &format!("{at}.header.remove"),
            "must be empty: none of the original's headers stay",
        )?;
        let mut all = Vec::new();
        if !self.content_type.is_empty() {
            let field = format!("{at}.contentType");
            check_text(&field, &self.content_type)?;
            let value = format(&field, &self.content_type, context);
            let action = OverwriteIfExistsOrAdd;
            all.push(formatted_header("content-type", &value, action));
        }
        for (list, headers, action) in [
            ("add", add, AppendIfExistsOrAdd),
            ("set", set, OverwriteIfExistsOrAdd),
        ] {
            let at = format!("{at}.header.{list}");
            at_most(&at, headers.len(), MAX_HEADERS, "entries")?;
            for (index, Header { name, value }) in headers.iter().enumerate() {
                check_editable_header(&format!("{at}[{index}].name"), name)?;
                let field = format!("{at}[{index}].value");
                check_text(&field, value)?;
                let value = format(&field, value, context);
                all.push(formatted_header(name, &value, action));
            }
        }
        Ok(all)
    }
}

fn format(field: &str, value: &str, context: &mut Context) -> String {
    let format = Format::new(value, context.compatibility());
    if let Some(warning) = format.warning {
        context.warn(FieldError::new(field, warning));
    }
    format.text
}

impl Body {
    fn text(&self, context: &mut Context) -> Result<String, FieldError> {
        let missing = |field| FieldError::new(field, "required");
        match self.r#type {
            BodyType::Inline => self.inline.clone().ok_or_else(|| missing("inline")),
            BodyType::ValueRef => {
                let reference = self.value_ref.as_ref().ok_or_else(|| missing("valueRef"))?;
                context
                    .entry(OVERRIDES, Kind::ConfigMap, reference, BODY_KEY)
                    .map_err(|message| FieldError::new("valueRef", message))
            }
        }
    }
}

impl Redirect {
    pub fn build(&self, compatibility: Compatibility) -> Result<Any, FieldError> {
        self.check()?;
        let status_code = number(self.status_code.unwrap_or(FOUND));
        if compatibility.follows_override_redirects() {
            return Ok(any(&RedirectPolicy {
                status_code,
                redirect_action_specifier: Some(self.followed()),
                ..Default::default()
            }));
        }
        let location = formatted_header("location", &self.location()?, OverwriteIfExistsOrAdd);
        Ok(any(&LocalResponsePolicy {
            status_code,
            response_headers_to_add: vec![location],
            ..Default::default()
        }))
    }

    fn check(&self) -> Result<(), FieldError> {
        let is_known = matches!(self.status_code, None | Some(301 | FOUND));
        require(is_known, "statusCode", "must be 301 or 302")?;
        let is_known = matches!(self.scheme.as_deref(), None | Some("http" | "https"));
        require(is_known, "scheme", "must be http or https")?;
        require(self.port != Some(0), "port", "must be from 1 to 65535")?;
        if let Some(host) = &self.hostname {
            let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
            let is_name = !host.is_empty() && host.bytes().all(is_in_name);
            require(is_name, "hostname", "is not a hostname")?;
        }
        let Some(path) = &self.path else {
            return require(self.hostname.is_some(), "", "needs a hostname or a path");
        };
        let is_whole = path.r#type == "ReplaceFullPath";
        require(is_whole, "path.type", "must be ReplaceFullPath")?;
        let text = &path.replace_full_path;
        let is_in_path = |byte: u8| byte.is_ascii_graphic() && byte != b'#';
        require(
            text.starts_with('/') && text.bytes().all(is_in_path),
            "path.replaceFullPath",
            "must start with / and be percent-encoded, with no #",
        )
    }

    /// Envoy sends the request through the listener's routes again, with this URL.
    fn followed(&self) -> RedirectActionSpecifier {
        let path = self.path.as_ref().map(|path| &path.replace_full_path);
        let scheme = self.scheme.clone();
        RedirectActionSpecifier::RedirectAction(RedirectAction {
            scheme_rewrite_specifier: scheme.map(SchemeRewriteSpecifier::SchemeRedirect),
            host_redirect: self.hostname.clone().unwrap_or_default(),
            port_redirect: self.port.unwrap_or_default().into(),
            path_rewrite_specifier: path.cloned().map(PathRewriteSpecifier::PathRedirect),
            ..Default::default()
        })
    }

    /// As a format string. It is a relative reference, so that the client fills in the scheme and
    /// host that it used, which a rewrite or a load balancer may hide from us.
    fn location(&self) -> Result<String, FieldError> {
        let path = match &self.path {
            Some(path) => path.replace_full_path.replace('%', "%%"),
            None => "%REQ(:PATH)%".into(),
        };
        let Some(host) = &self.hostname else {
            let is_only_path = self.scheme.is_none() && self.port.is_none();
            require(is_only_path, "hostname", "required with a scheme or port")?;
            return Ok(path);
        };
        let scheme = self.scheme.as_deref();
        let port = match (scheme, self.port) {
            (_, None) | (Some("http"), Some(80)) | (Some("https"), Some(443)) => String::new(),
            (_, Some(port)) => format!(":{port}"),
        };
        Ok(match scheme {
            Some(scheme) => format!("{scheme}://{host}{port}{path}"),
            None => format!("//{host}{port}{path}"),
        })
    }
}
