//! The results, and whether they meet their targets.

use std::{collections::HashMap, process::ExitCode};

#[derive(Default)]
pub struct Table {
    rows: Vec<String>,
    results: HashMap<String, f64>,
    /// The workloads whose result is over its limit.
    missed: Vec<String>,
}

/// In MiB.
#[derive(Clone, Copy)]
pub struct Memory {
    pub resident: f64,
    pub mapped: f64,
    pub peak: f64,
}

impl Table {
    /// `limit` is the most that `value` may be. A value that is not a number misses it too.
    pub fn add(
        &mut self,
        workload: String,
        value: f64,
        unit: &str,
        limit: Option<f64>,
        detail: String,
    ) {
        let target = match limit {
            None => String::new(),
            Some(limit) if value <= limit => format!("{limit} {unit}: met"),
            Some(limit) => {
                self.missed.push(workload.clone());
                format!("{limit} {unit}: MISSED")
            }
        };
        self.results.insert(workload.clone(), value);
        let row = [workload, format!("{value:.2} {unit}"), target, detail].join(" | ");
        println!("  {row}");
        self.rows.push(row);
    }

    /// `None` if this run left the workload out.
    pub fn result(&self, workload: &str) -> Option<f64> {
        self.results.get(workload).copied()
    }

    pub fn add_memory(&mut self, workload: String, memory: Memory, limit: Option<f64>) {
        let detail = format!(
            "{:.1} of it mapped files; peak {:.1}",
            memory.mapped, memory.peak
        );
        self.add(workload, memory.resident, "MiB", limit, detail);
    }

    /// Prints the table as Markdown, and fails if a target was missed.
    pub fn finish(self) -> ExitCode {
        println!("\n| Workload | Result | Target | Detail |\n|---|---|---|---|");
        for row in &self.rows {
            println!("| {row} |");
        }
        if self.missed.is_empty() {
            return ExitCode::SUCCESS;
        }
        eprintln!("\nmissed targets: {}", self.missed.join("; "));
        ExitCode::FAILURE
    }
}
