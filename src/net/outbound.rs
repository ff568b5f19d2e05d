//! Limits the pushes or upload parts that one map has in flight: a few at a time, and within the budget.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::error::Result;
use crate::http::runtime::{Interrupt, Pending};
use crate::memory::{Budget, Reservation};

const MOST_AT_ONCE: usize = 4;

pub(super) struct Outbound<'a> {
    budget: &'a Arc<Budget>,
    interrupt: Interrupt<'a>,
    sending: VecDeque<(Pending<()>, Reservation)>,
}

impl<'a> Outbound<'a> {
    pub fn new(budget: &'a Arc<Budget>, interrupt: Interrupt<'a>) -> Self {
        Self { budget, interrupt, sending: VecDeque::new() }
    }

    /// Has `start` fill and send a buffer of `bytes`, once earlier ones leave room for it.
    pub fn send(
        &mut self,
        bytes: usize,
        start: impl FnOnce() -> Result<Pending<()>>,
    ) -> Result<()> {
        (self.interrupt)()?;
        let mut memory = Reservation::new(self.budget, false);
        while !self.sending.is_empty() {
            if self.sending.len() < MOST_AT_ONCE && memory.require_if_plentiful(bytes) {
                break;
            }
            self.finish_oldest()?;
        }
        if self.sending.is_empty() {
            memory.require(bytes, 0, "sending a map's output")?;
        }
        self.sending.push_back((start()?, memory));
        Ok(())
    }

    /// Waits for all of them, even after one has failed.
    pub fn finish(mut self) -> Result<()> {
        let outcomes: Vec<_> = (0..self.sending.len()).map(|_| self.finish_oldest()).collect();
        outcomes.into_iter().collect()
    }

    fn finish_oldest(&mut self) -> Result<()> {
        self.sending.pop_front().map_or(Ok(()), |(mut sent, _memory)| sent.wait(self.interrupt))
    }
}
