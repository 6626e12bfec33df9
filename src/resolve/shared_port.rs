//! What the listeners of one port have in common, whatever their ClientTrafficPolicies say.

use std::sync::Arc;

use crate::model::{Effects, Listener, ports::Protocol};

/// What applies before the hostname is known is set by the port's first listener. For plain HTTP
/// that is everything.
pub fn suits(effects: &Effects, senior: &Listener) -> bool {
    if senior.protocol == Some(Protocol::Http) {
        effects
            .listener
            .is_alike_without_tls(&senior.effects.listener)
    } else {
        effects.listener.port == senior.effects.listener.port
    }
}

/// `effects` with the port's settings in place of their own. `None` if nothing would be left.
pub fn fitted(effects: &Effects, senior: &Listener) -> Option<Arc<Effects>> {
    if senior.protocol == Some(Protocol::Http) {
        return None;
    }
    let mut fitted = effects.clone();
    fitted.listener.port = senior.effects.listener.port.clone();
    Some(Arc::new(fitted))
}
