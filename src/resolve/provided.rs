//! What policies need of the controller itself.

use super::{
    dependencies::{Input, Token},
    questions::{Question, Questions},
};
use crate::model::{
    Issuer, LimitCredentials, LoginEndpoints, Module, ModuleSource, SessionKeys, random_key,
};

pub struct Provided {
    /// The command line only says what would be served. It asks no identity provider, downloads
    /// nothing, and its keys sign nothing.
    pub is_preview: bool,
    pub issuers: Questions<Issuer>,
    pub modules: Questions<ModuleSource>,
    pub session_keys: Option<SessionKeys>,
    pub limit_credentials: Option<LimitCredentials>,
}

impl Default for Provided {
    fn default() -> Self {
        Self {
            is_preview: true,
            session_keys: Some(SessionKeys {
                own: random_key(),
                inherited: None,
            }),
            ..Self::by_controller()
        }
    }
}

impl Provided {
    pub fn by_controller() -> Self {
        Self {
            is_preview: false,
            issuers: Questions::default(),
            modules: Questions::default(),
            session_keys: None,
            limit_credentials: None,
        }
    }
}

impl Question for ModuleSource {
    type Answer = Result<Module, String>;

    fn token(&self) -> Token {
        Input::Module(&self.id()).token()
    }

    fn is_failure(answer: &Self::Answer) -> bool {
        answer.is_err()
    }
}

impl Question for Issuer {
    type Answer = Result<LoginEndpoints, String>;

    fn token(&self) -> Token {
        Input::Issuer(&self.id()).token()
    }

    fn is_failure(answer: &Self::Answer) -> bool {
        answer.is_err()
    }
}
