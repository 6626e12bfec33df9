//! What the leader remembers of each proxy's last pass.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    model::Frame,
    provision::{Acceptance, Memo, Report, Standing},
    status::Situation,
};

/// Another controller that keeps undoing our writes gets this many answers in each window.
const MAX_HEALS: u32 = 20;
const HEAL_WINDOW: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Progress {
    pub memo: Memo,
    pub report: Report,
    pub acceptance: Acceptance,
    /// What `report` and `acceptance` are about.
    pub frame: Option<Arc<Frame>>,
    /// When that frame was first tried.
    pub since: Option<Instant>,
    pub heals: HealLimit,
    pub listener_sets: Shown,
    /// Those that it last asked for. The record has them only once it is saved.
    pub external_ips: Vec<(IpAddr, Standing)>,
}

impl Progress {
    /// The report, if it is about this frame. Status waits for that, or it would call a generation
    /// done that has not been tried.
    pub fn report_on(&self, current: &Frame) -> Option<&Report> {
        let tried = self.frame.as_ref()?;
        if tried.blueprint == current.blueprint && tried.candidate == current.candidate {
            Some(&self.report)
        } else {
            None
        }
    }
}

/// The situation that the status of each of a proxy's ListenerSets shows, unless it is queued.
/// There can be hundreds, and most of the passes that pods cause change nothing for them.
#[derive(Default)]
pub struct Shown(Option<Box<Situation>>);

impl Shown {
    /// Returns whether the caller has to queue them all.
    pub fn renew(&mut self, current: Option<Situation>) -> bool {
        let old = std::mem::replace(&mut self.0, current.map(Box::new));
        old.is_none() || old != self.0
    }

    /// One status is worked out between passes. The situation may change back before the next.
    pub fn note_use(&mut self, current: Option<&Situation>) {
        self.0.take_if(|shown| Some(&**shown) != current);
    }
}

/// Limits the rate of passes that undo someone else's change.
#[derive(Default)]
pub struct HealLimit {
    window_ends: Option<Instant>,
    count: u32,
}

impl HealLimit {
    pub fn count(&mut self, now: Instant) {
        if self.window_ends.is_none_or(|end| end <= now) {
            self.window_ends = Some(now + HEAL_WINDOW);
            self.count = 0;
        }
        self.count += 1;
    }

    /// How long the next pass has to wait, if this window is used up.
    pub fn pause(&self, now: Instant) -> Option<Duration> {
        let end = self.window_ends?;
        if self.count >= MAX_HEALS && now < end {
            Some(end - now)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listener_sets_are_queued_only_if_one_may_show_another_situation() {
        let with = |ready_pods| Situation {
            ready_pods,
            ..Situation::default()
        };
        let mut shown = Shown::default();
        let passes = [1, 1, 0, 1].map(|pods| shown.renew(Some(with(pods))));
        assert_eq!(passes, [true, false, true, true]);

        for (between, is_queued) in [(Some(1), false), (Some(0), true), (None, true)] {
            shown.note_use(between.map(with).as_ref());
            assert_eq!(shown.renew(Some(with(1))), is_queued, "{between:?}");
        }
    }

    #[test]
    fn a_fight_with_another_writer_pauses_until_the_window_ends() {
        let start = Instant::now();
        let mut limit = HealLimit::default();
        for _ in 0..MAX_HEALS {
            assert_eq!(limit.pause(start), None);
            limit.count(start);
        }
        assert_eq!(limit.pause(start + HEAL_WINDOW / 2), Some(HEAL_WINDOW / 2));
        let next_window = start + HEAL_WINDOW;
        assert_eq!(limit.pause(next_window), None);
        limit.count(next_window);
        assert_eq!(limit.pause(next_window), None);
    }
}
