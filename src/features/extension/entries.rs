//! What an EnvoyExtensionPolicy's four lists have in common.

#[cfg(test)]
#[path = "entries/tests.rs"]
mod tests;

use envoy_types::pb::google::protobuf::{Any, StringValue};
use serde_json::Value;

use crate::{
    envoy::any,
    features::{
        context::Context,
        feature::Feature,
        numbers::at_most,
        output::Output,
        rerouting,
        switch::{self, Switch},
    },
    field_error::FieldError,
    model::RowFilter,
};

/// They stand before the logins, which may change the route: a request keeps the extensions of its
/// first.
pub const FEATURE: Feature = Feature {
    row_filters: &[rerouting::first_route, || {
        switch::naming_filter(NAMING, true)
    }],
    ..Feature::NONE
};

const NAMING: &str = "gatewright.extensions";

/// One of the lists. Each entry has a switch of its own: within one, Envoy skips the filters after
/// the first that has to wait for something.
pub struct List {
    pub field: &'static str,
    pub filters: [&'static str; 4],
}

pub trait Entry {
    /// Whether requests are served without it when it is broken.
    fn fails_open(&self) -> bool {
        false
    }

    /// Its filter's configuration. Error paths start inside the entry.
    fn filter(
        &self,
        index: usize,
        context: &mut Context,
        output: &mut Output,
    ) -> Result<Any, FieldError>;
}

impl List {
    fn switch(&self, index: usize) -> Switch {
        Switch {
            filter: self.filters[index],
            naming: NAMING,
            protects: true,
        }
    }

    pub fn row_filter(&self, index: usize) -> RowFilter {
        RowFilter {
            // Every connection carries the marks, and a chain with the naming filter has all these.
            protects: false,
            ..self.switch(index).row_filter()
        }
    }

    /// An empty list is how a route's policy says that it wants none of its Gateway's.
    pub fn compile(
        &self,
        entries: Option<Vec<impl Entry>>,
        context: &mut Context,
        output: &mut Output,
    ) -> Result<(), FieldError> {
        let Some(entries) = entries else {
            return Ok(());
        };
        at_most(self.field, entries.len(), self.filters.len(), "entries")?;
        output.checks().may_change_route |= !entries.is_empty();
        // All are read before any fails, so that what is needed never depends on what is held.
        let mut result = Ok(());
        for (index, entry) in entries.iter().enumerate() {
            let filter = entry.filter(index, context, output);
            match filter.map_err(|error| error.within(&self.path(index))) {
                Ok(filter) => self
                    .switch(index)
                    .run(output, context.version(), vec![filter]),
                Err(FieldError { path, message }) if entry.fails_open() => {
                    let message = format!("{message}; with failOpen, the entry is left out");
                    context.warn(FieldError::new(path, message));
                }
                Err(error) => result = result.and(Err(error)),
            }
        }
        result
    }

    pub fn path(&self, index: usize) -> String {
        format!("{}[{index}]", self.field)
    }

    /// An entry's name in Envoy. One that is inherited has the same under each policy.
    pub fn name(&self, index: usize, context: &Context) -> String {
        let author = context.author_of(&[self.field]);
        let author = author.map(|policy| policy.key.object.to_string());
        let (author, field) = (author.unwrap_or_default(), self.field.to_lowercase());
        format!("envoyextensionpolicy/{author}/{field}/{index}")
    }
}

/// How a module is handed its `config`.
pub fn json_text(config: &Value) -> Any {
    let value = match config {
        Value::Null => String::new(),
        _ => config.to_string(),
    };
    any(&StringValue { value })
}
