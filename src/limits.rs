//! The budgets that keep one tenant from using up the controller or a shared proxy.

use std::fmt;

use clap::Args;

use crate::api::units::quantity;

/// `docs/security.md` says what each one counts, and what happens past it.
#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// How much Envoy configuration one route may expand to
    #[arg(long = "limit-route-size", default_value = "4Mi", value_parser = size, value_name = "SIZE")]
    pub route_size: Size,

    /// How much Envoy configuration the routes of one namespace may expand to
    #[arg(long = "limit-namespace-size", default_value = "32Mi", value_parser = size, value_name = "SIZE")]
    pub namespace_size: Size,

    /// How many listeners one namespace may add to a proxy
    #[arg(long = "limit-listeners", default_value_t = 2048, value_name = "COUNT")]
    pub listeners: usize,

    /// How much the large objects of one namespace may take up in the controller
    #[arg(long = "limit-large-objects", default_value = "8Mi", value_parser = size, value_name = "SIZE")]
    pub large_objects: Size,

    /// How much disk the downloaded modules of one namespace may take up in the controller
    #[arg(long = "limit-modules", default_value = "128Mi", value_parser = size, value_name = "SIZE")]
    pub modules: Size,

    /// How many values one object may consist of
    #[arg(
        long = "limit-object-values",
        default_value_t = 40_000,
        value_name = "COUNT"
    )]
    pub object_values: usize,

    /// How many values may be visited or copied to render one EnvoyProxy, with its patches
    #[arg(
        long = "limit-patch-work",
        default_value_t = 200_000,
        value_name = "COUNT"
    )]
    pub patch_work: usize,

    /// How many proxy pods may be connected to one replica
    #[arg(
        long = "limit-xds-connections",
        default_value_t = 4096,
        value_name = "COUNT"
    )]
    pub xds_connections: usize,

    /// How large one xDS request may be
    #[arg(long = "limit-xds-request-size", default_value = "4Mi", value_parser = size, value_name = "SIZE")]
    pub xds_request_size: Size,

    /// How many connections the port for health checks and metrics may have
    #[arg(
        long = "limit-http-connections",
        default_value_t = 64,
        value_name = "COUNT"
    )]
    pub http_connections: usize,
}

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub usize);

impl fmt::Display for Size {
    #[expect(clippy::cast_precision_loss, reason = "it is rounded for the reader")]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, scale) = if self.0 >= 1 << 20 {
            ("MiB", 1 << 20)
        } else {
            ("KiB", 1 << 10)
        };
        let tenths = (self.0 as f64 / f64::from(scale) * 10.0).ceil();
        write!(f, "{} {unit}", tenths / 10.0)
    }
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "it is positive, and the cast saturates"
)]
fn size(text: &str) -> Result<Size, &'static str> {
    match quantity(&text.into()) {
        Some(bytes) if bytes >= 1.0 => Ok(Size(bytes as usize)),
        _ => Err("expected a size such as 512Ki or 8Mi"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_read_as_a_quantity_and_shown_rounded_up() {
        let shown = |text| size(text).map(|size| size.to_string());
        assert_eq!(shown("4Mi").unwrap(), "4 MiB");
        assert_eq!(shown("4194305").unwrap(), "4.1 MiB");
        assert_eq!(shown("1.5Ki").unwrap(), "1.5 KiB");
        assert!(shown("0").is_err() && shown("-1Mi").is_err() && shown("4 MB").is_err());
    }
}
