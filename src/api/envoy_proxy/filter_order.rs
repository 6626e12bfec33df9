//! `spec.filterOrder`.

use crate::api::section;

section! {
    /// Moves all HTTP filters of one type.
    FilterPosition {
        /// The type to move, such as envoy.filters.http.lua.
        name: String,
        /// It then runs just before this type.
        before: String,
        /// It then runs just after this type.
        after: String,
    }
}
