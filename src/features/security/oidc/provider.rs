//! An identity provider's endpoints: as the policy names them, or else as the provider does.

use envoy_types::pb::envoy::config::core::v3::HttpUri;
use serde_json::Value;

use crate::{
    api::{schema, section},
    features::{
        context::Context,
        output::Needs,
        remote::Server,
        service::{self, BackendRef, Service},
    },
    field_error::{FieldError, require},
    model::{Issuer, LoginEndpoints},
};

const PATH: &[&str] = &["oidc", "provider"];
const MAX_ISSUER: usize = 512;

section! {
    /// The identity provider.
    Provider {
        /// Its URL. The controller asks it for the endpoints, unless the next two are both set.
        issuer: String,
        /// Where browsers log in.
        authorization_endpoint: Option<String>,
        /// Where the proxy gets tokens.
        token_endpoint: Option<String>,
        /// Where browsers go after they have logged out.
        end_session_endpoint: Option<String>,
        backend_ref: Option<BackendRef>,
        /// What the proxy calls in place of the token endpoint's host. The controller trusts its CA too.
        backend_refs: Vec<BackendRef>,
        /// How to call it, in a BackendTrafficPolicy's fields.
        #[schemars(schema_with = "schema::any")]
        backend_settings: Value,
    }
}

pub struct Resolved {
    pub service: Service,
    pub token: HttpUri,
    pub authorization: String,
    /// Empty if there is none.
    pub end_session: String,
}

impl Provider {
    pub fn resolve(
        &self,
        context: &mut Context,
        needs: &mut Needs,
    ) -> Result<Resolved, FieldError> {
        let spec = service::Spec {
            path: PATH,
            field: "oidc.provider",
            purpose: "oidc/0",
            single: self.backend_ref.as_ref(),
            list: &self.backend_refs,
            settings: &self.backend_settings,
            speaks_grpc: false,
        };
        let service = spec.resolve(context, needs)?;
        let set = |url: &Option<String>| url.clone().filter(|url| !url.is_empty());
        let (authorization, token, end_session) =
            match (set(&self.authorization_endpoint), set(&self.token_endpoint)) {
                (Some(authorization), Some(token)) => (authorization, token, None),
                (authorization, token) => {
                    let found = self.discover(&service, context)?;
                    (
                        authorization.unwrap_or(found.authorization_endpoint),
                        token.unwrap_or(found.token_endpoint),
                        found.end_session_endpoint,
                    )
                }
            };
        let end_session = set(&self.end_session_endpoint).or(set(&end_session));
        let at = |field| move |message| FieldError::new(field, message);
        Server::at(&authorization).map_err(at("authorizationEndpoint"))?;
        if let Some(url) = &end_session {
            Server::at(url).map_err(at("endSessionEndpoint"))?;
        }
        Ok(Resolved {
            token: service.at(&token, needs).map_err(at("tokenEndpoint"))?,
            service,
            authorization,
            end_session: end_session.unwrap_or_default(),
        })
    }

    fn discover(
        &self,
        service: &Service,
        context: &mut Context,
    ) -> Result<LoginEndpoints, FieldError> {
        let url = self.issuer.trim_end_matches('/');
        let fault = |message| FieldError::new("issuer", message);
        // With a query, the request could be for any path.
        let is_plain = url.len() <= MAX_ISSUER && !url.contains('?');
        require(
            is_plain,
            "issuer",
            "must be a URL of at most 512 bytes, without a query",
        )?;
        Server::at(url).map_err(fault)?;
        let tls = service
            .backend
            .as_ref()
            .and_then(|cluster| cluster.all_tls().next());
        let issuer = Issuer {
            namespace: context.namespace_of(PATH).into(),
            url: url.into(),
            ca: tls.and_then(|tls| tls.bundle.clone()),
        };
        let found = context.sources().map_err(fault)?.discover(issuer);
        found.map_err(|reason| fault(format!("its endpoints are not known: {reason}")))
    }
}
