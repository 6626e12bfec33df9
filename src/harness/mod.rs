//! Features' tests: objects in, Envoy's configuration out, with no cluster.

mod all_features;
mod ancestors;
mod backends;
mod budgets;
mod certificates;
mod clients;
pub mod extensions;
mod foreign_secrets;
mod last_good;
mod listeners;
mod live;
mod login;
mod objects;
mod output;
pub mod pool;
mod precedence;
mod protection;
mod references;
mod regexes;
pub mod security;
pub mod traffic;
mod validation;
mod verdicts;

pub use clients::*;
pub use live::*;
pub use objects::{Harness, certificate, key, merged};
pub use output::unpack;
use proptest::test_runner::{Config, RngSeed};
pub use references::{extension_ref, to_backend};

/// A property test tries the same cases in every run.
pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
