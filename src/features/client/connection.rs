//! How much the proxy buffers for each client.

use serde_json::Value;

use crate::{
    api::{Kind, schema::quantity, section, units},
    envoy::number,
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

const DEFAULT_BUFFER_LIMIT: u32 = 32 * 1024;

section! {
    Fields {
        connection: Connection,
    }
}

section! {
    /// Connection settings.
    Connection {
        /// Bytes buffered for each connection. Default: 32Ki.
        #[schemars(schema_with = "quantity")]
        buffer_limit: Option<Value>,
    }
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["connection"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, _: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        let limit = match &self.connection.buffer_limit {
            Some(limit) => bytes(limit).ok_or_else(|| {
                FieldError::new("connection.bufferLimit", "must be between 1 byte and 4Gi")
            })?,
            None => DEFAULT_BUFFER_LIMIT,
        };
        output.listener.port.per_connection_buffer_limit_bytes = number(limit);
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "connection": { "bufferLimit": "4Ki" } })
    }
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "the range is checked"
)]
fn bytes(limit: &Value) -> Option<u32> {
    let amount = units::quantity(limit)?;
    (1.0..=f64::from(u32::MAX))
        .contains(&amount)
        .then_some(amount as u32)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::harness::Harness;

    #[test]
    fn a_limit_out_of_range_is_refused_and_leaves_the_default() {
        let with = |limit| {
            Harness::with_policy(
                Fields::KIND,
                json!({ "connection": { "bufferLimit": limit } }),
            )
        };
        assert_eq!(
            with("4Ki")
                .envoy()
                .listener(80)
                .per_connection_buffer_limit_bytes,
            number(4096)
        );
        let refused = with("5Gi");
        assert_eq!(
            refused.refusal(Fields::KIND),
            "spec.connection.bufferLimit: must be between 1 byte and 4Gi"
        );
        assert_eq!(
            refused
                .envoy()
                .listener(80)
                .per_connection_buffer_limit_bytes,
            number(DEFAULT_BUFFER_LIMIT)
        );
    }
}
