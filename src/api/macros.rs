//! Short forms for the types of custom resources.

/// Declares a part of a custom resource whose fields are all optional, and camelCase on the wire.
macro_rules! section {
    ($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        #[allow(clippy::struct_field_names, reason = "the API names them")]
        pub struct $name { $($(#[$attribute])* pub $field: $type,)* }
    };
}
pub(crate) use section;

/// Declares an enum of a custom resource. The first variant is the default.
macro_rules! choice {
    ($name:ident: $first:ident $(| $variant:ident)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name { #[default] $first, $($variant,)* }

        impl $name {
            /// As it is spelt in a manifest.
            #[allow(dead_code, reason = "only some enums are ever written out")]
            pub(crate) fn name(self) -> &'static str {
                match self {
                    Self::$first => stringify!($first),
                    $(Self::$variant => stringify!($variant),)*
                }
            }
        }
    };
}
pub(crate) use choice;
