//! What Linux says that this process has used.

use std::fs;

pub fn cpu_milliseconds() -> f64 {
    // The scheduler brings the figure up to date only when it runs.
    std::thread::yield_now();
    let statistics = fs::read_to_string("/proc/self/schedstat").unwrap();
    let nanoseconds = statistics.split(' ').next().unwrap();
    nanoseconds.parse::<f64>().unwrap() / 1e6
}

/// The most that has been resident since [`reset_peak`].
pub fn peak_mebibytes() -> f64 {
    let id = "self".into();
    gatewright_e2e::Process { id }.memory().peak
}

/// Lowers the peak to what is resident now.
pub fn reset_peak() {
    fs::write("/proc/self/clear_refs", "5").unwrap();
}
