//! One costly object at a time.

use gatewright_e2e::costly::{self, Case, Tenant};

use crate::{Report, script};

const MOST_MILLISECONDS: f64 = 100.0;
const MOST_MEBIBYTES: f64 = 32.0;
const SEEDS: [u8; 3] = [1, 2, 3];

pub fn measure(report: &mut Report) {
    let title = format!("One object, against {MOST_MILLISECONDS} ms and {MOST_MEBIBYTES} MiB");
    Report::heading(
        &title,
        &[
            "Object",
            "Longest hold, ms",
            "CPU in all, ms",
            "Peak rise, MiB",
            "Result",
        ],
    );
    for (name, make) in costly::shapes() {
        if report.wants(name) {
            report.row(name, worst(*make));
        }
    }
}

fn worst(make: fn(&mut Tenant) -> Case) -> Result<(String, bool), String> {
    let (mut milliseconds, mut rise, mut fate) = (0.0_f64, 0.0_f64, String::new());
    let mut hold = 0.0_f64;
    for seed in SEEDS {
        let Case { context, object } = make(&mut script::tenant(seed));
        let mut batches = vec![context, vec![object]];
        batches.retain(|batch| !batch.is_empty());
        let cost = script::run(batches)?.pop().expect("a batch");
        if !cost.is_served() && !cost.is_over_limit() {
            return Err(cost.fate);
        }
        milliseconds = milliseconds.max(cost.milliseconds);
        hold = hold.max(cost.hold);
        rise = rise.max(cost.rise);
        fate = cost.fate;
    }
    let is_met = hold <= MOST_MILLISECONDS && rise <= MOST_MEBIBYTES;
    Ok((
        format!("{hold:.0} | {milliseconds:.0} | {rise:.1} | {fate}"),
        is_met,
    ))
}
