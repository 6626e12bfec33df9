//! What a proxy's EnvoyProxy says about the code that policies may run in it.

use super::settings::Settings;
use crate::api::envoy_proxy::extensions::{DynamicModule, LuaLimits, LuaValidation};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExtensionRules {
    pub lua_validation: LuaValidation,
    pub lua_limits: Option<LuaLimits>,
    pub dynamic_modules: Vec<DynamicModule>,
}

impl ExtensionRules {
    /// `None` for the defaults, under which all proxies can share a compiled policy.
    pub fn of(settings: &Settings) -> Option<Self> {
        let (spec, lua) = (&settings.spec, settings.spec.lua.as_ref());
        let validation = lua.filter(|_| settings.has_lua_validation);
        let validation = validation.map(|lua| lua.validation_type);
        let limits = lua.filter(|_| settings.has_lua_limits);
        let rules = Self {
            lua_validation: validation.or(spec.lua_validation).unwrap_or_default(),
            lua_limits: limits.map(|lua| lua.strict_validation.clone()),
            dynamic_modules: spec.dynamic_modules.clone(),
        };
        (rules != Self::default()).then_some(rules)
    }
}
