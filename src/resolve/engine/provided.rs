//! Takes in what policies need of the controller itself.

use std::sync::Arc;

use super::Engine;
use crate::{
    model::{Issuer, LimitCredentials, LoginEndpoints, Module, ModuleSource, SessionKeys},
    resolve::{dependencies::Input, questions::Question},
};

impl Engine {
    pub(crate) fn issuers(&self) -> impl Iterator<Item = &Arc<Issuer>> {
        self.store.provided.issuers.all()
    }

    pub(crate) fn wants_issuer(&self, issuer: &Arc<Issuer>) -> bool {
        self.store.provided.issuers.wants(issuer)
    }

    /// An error replaces no endpoints.
    pub(crate) fn put_endpoints(
        &mut self,
        issuer: &Arc<Issuer>,
        answer: Result<LoginEndpoints, String>,
    ) {
        if self.store.provided.issuers.put(issuer, answer) {
            self.touch(issuer.token());
        }
    }

    #[cfg(test)]
    pub(crate) fn modules(&self) -> impl Iterator<Item = &Arc<ModuleSource>> {
        self.store.provided.modules.all()
    }

    pub(crate) fn wants_module(&self, source: &Arc<ModuleSource>) -> bool {
        self.store.provided.modules.wants(source)
    }

    /// An error replaces no module.
    pub(crate) fn put_module(
        &mut self,
        source: &Arc<ModuleSource>,
        answer: Result<Module, String>,
    ) {
        if self.store.provided.modules.put(source, answer) {
            self.touch(source.token());
        }
    }

    pub(crate) fn put_session_keys(&mut self, keys: SessionKeys) {
        self.store.provided.session_keys = Some(keys);
        self.touch(Input::SessionKeys.token());
    }

    pub(crate) fn put_limit_credentials(&mut self, credentials: LimitCredentials) {
        self.store.provided.limit_credentials = Some(credentials);
        self.touch(Input::LimitCredentials.token());
    }
}
