//! A mandatory policy applies beside a route's own, so it has filters of its own, which come first.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{feature::Feature, list::ALL, output::Output};
use crate::model::RowFilter;

/// By the name of each doubled filter, its double's.
static NAMES: LazyLock<BTreeMap<&str, String>> = LazyLock::new(|| {
    let name = |filter: RowFilter| (filter.name, format!("mandatory.{}", filter.name));
    doubled().map(name).collect()
});

fn doubled() -> impl Iterator<Item = RowFilter> {
    let features = ALL.iter().filter(|feature| feature.is_doubled);
    features.flat_map(Feature::filters)
}

fn double_of(name: &'static str) -> &'static str {
    NAMES.get(name).map_or(name, String::as_str)
}

pub fn filters() -> impl Iterator<Item = RowFilter> {
    doubled().map(|filter| RowFilter {
        name: double_of(filter.name),
        ..filter
    })
}

/// Moves what a policy's features have written to the mandatory filters.
pub fn adopt(output: &mut Output) {
    rename(&mut output.route.filters);
    rename(&mut output.needs.filter_parts);
}

fn rename<T>(by_filter: &mut BTreeMap<&'static str, T>) {
    let entries = std::mem::take(by_filter).into_iter();
    by_filter.extend(entries.map(|(name, value)| (double_of(name), value)));
}
