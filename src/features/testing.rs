//! One feature on its own.

use super::{context::Context, feature::PolicyPart, output::Output};
use crate::model::Effects;

/// What a feature makes of its example, which therefore cannot refer to another object.
pub fn example_effects(part: &PolicyPart) -> Effects {
    let (mut context, mut output) = (Context::without_policy(), Output::default());
    let unknown = (part.compile)(&(part.example)(), &mut context, &mut output).unwrap();
    assert_eq!(unknown, [""; 0]);
    output.finish(context.identity())
}
