//! The order of a shard's turn.

use corelane_core::dispatch::Dispatcher;
use corelane_core::{Lane, Now, PerLane};
use corelane_ledger::ledger::Ledger;

use crate::coordinator::{Command, Event};
use crate::dispatch_driver::DispatchDriver;
use crate::io::{Io, LedgerIo};
use crate::ledger_driver::LedgerDriver;

/// The dispatcher and the ledger need a look at the wall clock this often.
const LONGEST_SLEEP_US: u64 = 1_000_000;

/// Its thread takes [turns](Shard::turn), and sleeps between them until there is input.
pub struct Shard<I: Io, L: LedgerIo> {
    messages: DispatchDriver<I>,
    money: LedgerDriver<L>,
    /// Partitions whose messages or book have yet to be released.
    leaving: Vec<u32>,
}

/// What a turn did, and when the next is needed.
pub struct Turn {
    pub began_us: u64,
    /// Its last reading of the clock.
    pub now: Now,
    pub worked_on: PerLane<bool>,
    /// Whether the dispatcher's stats are worth a new look.
    pub has_changed_state: bool,
    /// On the steady clock. It may be in the past.
    pub deadline_us: Option<u64>,
    /// The shard was told to stop, and has answered all requests about money.
    pub is_last: bool,
}

impl Turn {
    /// The longest that the shard may sleep.
    pub fn sleep_us(&self, now_us: u64) -> u64 {
        self.deadline_us.unwrap_or(u64::MAX).saturating_sub(now_us).min(LONGEST_SLEEP_US)
    }
}

impl<I: Io, L: LedgerIo> Shard<I, L> {
    pub fn new(
        partitions: u32,
        (mut io, dispatcher): (I, Dispatcher),
        (ledger_io, ledger): (L, Ledger),
    ) -> Self {
        io.report(Event::Started);
        Shard {
            messages: DispatchDriver::new(io, dispatcher, partitions),
            money: LedgerDriver::new(ledger_io, ledger, partitions),
            leaving: Vec::new(),
        }
    }

    pub fn dispatcher(&self) -> &Dispatcher {
        &self.messages.dispatcher
    }

    pub fn ledger(&self) -> &Ledger {
        &self.money.ledger
    }

    /// Does a bounded amount of work, highest lane first. Fails if the store holds what cannot be read.
    pub async fn turn(&mut self) -> Result<Turn, String> {
        // Each reading replaces the last: given an older one, the dispatcher would undo a clock step.
        let mut now = self.messages.io.now();
        let began_us = now.steady_us;
        // Before the commands, so that no session vouches for a partition that was lost before it.
        let session_until_us = self.messages.io.session_until_us();
        self.messages.begin_turn(session_until_us);
        let (mut has_changed_state, mut is_last) = (false, false);
        while let Some(command) = self.messages.next_command(&mut has_changed_state, now) {
            is_last |= command == Command::Stop;
            self.obey(command, now);
        }
        let Shard { messages, money, leaving } = self;
        messages.handle_timeout(session_until_us, now);

        let mut is_unread = PerLane::<bool>::default();
        is_unread[Lane::Critical] = !messages.read(Lane::Critical, now);
        if messages.worked_on[Lane::Critical] {
            // Onto the wire, before the turn takes any answer or commit.
            now = messages.io.now();
            messages.start_attempts(now);
            messages.io.flush_attempts().await;
        }

        has_changed_state |= messages.take_store_replies(now)?;
        now = messages.io.now();
        let mut has_more = messages.take_finished(now) | messages.take_asks(now);
        messages.report_log_ends(now);
        for lane in [Lane::Normal, Lane::Bulk] {
            is_unread[lane] = !messages.read(lane, now);
        }
        messages.walk_campaigns(now);
        now = messages.io.now();
        messages.start_attempts(now);
        messages.start_work(now);
        has_more |= money.turn(session_until_us, now);

        messages.advance_handovers();
        while let Some(at) =
            leaving.iter().position(|&it| !messages.holds(it) && money.poll_released(it))
        {
            messages.io.report(Event::Released(leaving.remove(at)));
        }
        messages.send_replies_and_endings(now);
        if is_last {
            money.answer_the_rest(now);
        }

        has_more |= messages.io.store_replies() > 0;
        // A log wakes the shard only if it was read to its end.
        has_more |= Lane::ALL.into_iter().any(|it| is_unread[it] && messages.dispatcher.wants(it));
        let deadlines = || [messages.next_deadline_us(), money.next_deadline_us()].into_iter();
        let deadline_us = if has_more { Some(0) } else { deadlines().flatten().min() };
        let worked_on = messages.worked_on;
        Ok(Turn { began_us, now, worked_on, has_changed_state, deadline_us, is_last })
    }

    fn obey(&mut self, command: Command, now: Now) {
        match command {
            Command::Acquire(partition) => {
                self.messages.acquire(partition);
                self.money.acquire(partition);
            }
            Command::WindDown(partition) => self.messages.wind_down(partition),
            Command::Release(partition) => {
                self.money.release(partition);
                self.messages.release(partition, now);
                self.leaving.push(partition);
            }
            Command::Orphan(partition) => {
                self.money.abandon(partition);
                self.messages.orphan(partition);
            }
            Command::Stop => {}
        }
    }
}
