//! Fields that are accepted and kept but not acted on. They are typed so that a typo is rejected.

use crate::api::section;

section! { Empty {} }

section! {
    /// Not acted on.
    Host { envoy_version: String, }
}
