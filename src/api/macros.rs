//! Short forms for the types of custom resources.

/// Declares a part of a custom resource whose fields are all optional, and camelCase on the wire.
macro_rules! section {
    ($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$attribute])* pub $field: $type,)* }
    };
}
pub(crate) use section;

/// Declares an enum of a custom resource. The first variant is the default.
macro_rules! choice {
    ($name:ident: $first:ident $(| $variant:ident)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name { #[default] $first, $($variant,)* }
    };
}
pub(crate) use choice;
