//! Features' tests: objects in, Envoy's configuration out, with no cluster.

mod all_features;
mod budgets;
mod certificates;
mod last_good;
mod objects;
mod output;
mod precedence;
mod protection;
mod regexes;
mod validation;
mod verdicts;

pub use objects::Harness;
pub use output::unpack;
