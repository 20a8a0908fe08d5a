//! The crowd: each user grabs, tries again while it is busy, and opens if granted.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;

use super::Player;
use crate::client::Reply;
use crate::clock::Micros;
use crate::money::journal::Claim;
use crate::money::meter::{Route, StepName};
use crate::money::requester::Session;

const BUSY_PAUSE: Duration = Duration::from_millis(20);

/// One user's try for one envelope.
#[derive(Debug, Clone, Copy)]
pub struct Visit {
    envelope: usize,
    user: u32,
    /// When it should begin. Without one, it begins as soon as there is room.
    due: Option<Duration>,
    /// When its open was first asked. A visit that has one resumes there.
    pub asked_us: Option<Micros>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Granted,
    Busy,
    Opened(i64),
    SoldOut,
    Wrong,
}

/// When the visits of a rush began, from its start: every so many, and the last.
#[derive(Debug, Default)]
pub struct Pacing {
    starts: Vec<Duration>,
    visits: usize,
    pub length: Duration,
}

impl Pacing {
    const STRIDE: usize = 4096;

    fn note(&mut self, start: Duration) {
        if self.visits.is_multiple_of(Self::STRIDE) {
            self.starts.push(start);
        }
        self.visits += 1;
    }

    /// The start of each visit at `speed`, evened out within each stride.
    pub fn replay(&self, speed: f64) -> impl Iterator<Item = Duration> {
        (0..self.visits).map(move |visit| {
            let (stride, place) = (visit / Self::STRIDE, visit % Self::STRIDE);
            let from = self.starts[stride];
            let to = self.starts.get(stride + 1).copied().unwrap_or(self.length);
            let in_stride = Self::STRIDE.min(self.visits - stride * Self::STRIDE);
            (from + (to - from).mul_f64(place as f64 / in_stride as f64)).div_f64(speed)
        })
    }
}

impl Visit {
    pub(super) fn new(envelope: usize, user: u32) -> Self {
        Self { envelope, user, due: None, asked_us: None }
    }

    pub fn due_at(self, due: Duration) -> Self {
        Self { due: Some(due), ..self }
    }
}

impl Player {
    /// Envelope by envelope. A crowd is a row of users from a random one on.
    pub fn visits(&self) -> impl Iterator<Item = Visit> + use<> {
        let (users, crowd) = (self.script.users, self.script.envelopes.crowd);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(self.script.seed);
        (0..self.journal.borrow().envelopes.len()).flat_map(move |envelope| {
            let first = random.random_range(0..users);
            (first..first + crowd).map(move |user| Visit::new(envelope, user % users))
        })
    }

    /// Plays the visits, and measures them.
    pub async fn rush(&self, visits: impl Iterator<Item = Visit>) -> Result<Pacing> {
        let (clock, mut pacing) = (self.script.clock, Pacing::default());
        self.meter.borrow_mut().begin_step()?;
        let began = clock.now();
        let visits = self.in_time(visits).inspect(|_| pacing.note(clock.now() - began));
        let is_sold_out = Cell::new(false);
        let visit = async |session: &Session, mut visit: Visit| {
            self.visit(session, &mut visit).await?;
            if self.shares_left() <= 0 && !is_sold_out.replace(true) {
                self.meter.borrow_mut().end_step(StepName::Opening)?;
            }
            Ok(())
        };
        self.requester.each(visits, visit).await?;
        pacing.length = clock.now() - began;
        let last = if self.shares_left() > 0 { StepName::Opening } else { StepName::SoldOut };
        self.meter.borrow_mut().end_step(last)?;
        Ok(pacing)
    }

    pub async fn visit(&self, session: &Session, visit: &mut Visit) -> Result<()> {
        let clock = self.script.clock;
        // Spread over all connections, half the rate would take more system calls than the top rate.
        let session = visit.due.map_or(session, |due| self.requester.session_at(due));
        // Whole milliseconds: a timer for each visit would cost more than the visit.
        if let Some(wait) = visit.due.map(|due| clock.until(due)).filter(|wait| !wait.is_zero()) {
            tokio::time::sleep(wait).await;
        }
        let mut is_admitted = !self.script.envelopes.grab || visit.asked_us.is_some();
        while !is_admitted {
            match self.ask(session, Route::Grab, visit).await? {
                Answer::Granted => is_admitted = true,
                Answer::Busy => tokio::time::sleep(BUSY_PAUSE).await,
                _ => return Ok(()),
            }
        }
        visit.asked_us.get_or_insert(clock.now_us());
        self.ask(session, Route::Open, visit).await.map(drop)
    }

    /// By the answers so far.
    fn shares_left(&self) -> i64 {
        let journal = self.journal.borrow();
        let shares = journal.envelopes.len() as i64 * i64::from(self.script.envelopes.shares);
        shares - journal.answers.opened as i64
    }

    async fn ask(&self, session: &Session, route: Route, visit: &mut Visit) -> Result<Answer> {
        let request = self.try_for(session, route, visit.envelope, visit.user);
        let answer = Answer::read(route, &self.timed(route, visit.due.take(), request).await?)?;
        let journal = &mut *self.journal.borrow_mut();
        let (sent, answers) = (&mut journal.envelopes[visit.envelope], &mut journal.answers);
        match answer {
            Answer::Granted => answers.granted += 1,
            Answer::Busy => answers.busy += 1,
            Answer::Wrong => answers.wrong += 1,
            Answer::SoldOut => {
                answers.sold_out += 1;
                sent.sold_out_us.get_or_insert_with(|| self.script.clock.now_us());
            }
            Answer::Opened(amount) => {
                answers.opened += 1;
                let claim = |asked_us| Claim { user: visit.user, amount, asked_us };
                sent.claims.extend(visit.asked_us.map(claim));
            }
        }
        Ok(answer)
    }

    /// A grab or an open.
    pub(super) async fn try_for(
        &self,
        session: &Session,
        route: Route,
        envelope: usize,
        user: u32,
    ) -> Result<Reply> {
        let path = {
            let name = &self.journal.borrow().envelopes[envelope].name;
            ["/v1/envelopes/", name, "/", route.as_ref()].concat()
        };
        session.post(path, format!(r#"{{"user":"u{user}"}}"#)).await
    }
}

impl Answer {
    pub(super) fn read(route: Route, reply: &Reply) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum Word {
            Granted,
            Busy,
            Opened,
            SoldOut,
            Expired,
        }

        #[derive(Deserialize)]
        struct Said {
            result: Word,
            amount: Option<i64>,
        }

        let Some(Said { result, amount }) = reply.json_if_found()? else { return Ok(Self::Wrong) };
        Ok(match (route, result, amount) {
            (_, Word::SoldOut, _) => Self::SoldOut,
            (Route::Grab, Word::Granted, _) => Self::Granted,
            (Route::Grab, Word::Busy, _) => Self::Busy,
            (Route::Open, Word::Opened, Some(amount)) => Self::Opened(amount),
            _ => Self::Wrong,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_at_half_speed_keeps_each_stretch_at_half_its_own_rate() {
        let mut pacing = Pacing { length: Duration::from_secs(9), ..Pacing::default() };
        for (visits, second) in [(Pacing::STRIDE, 0), (100, 8)] {
            (0..visits).for_each(|_| pacing.note(Duration::from_secs(second)));
        }
        let starts: Vec<_> = pacing.replay(0.5).map(|start| start.as_secs_f64()).collect();
        assert_eq!(starts.len(), Pacing::STRIDE + 100);
        let picked = [0, Pacing::STRIDE / 2, Pacing::STRIDE, Pacing::STRIDE + 50];
        assert_eq!(picked.map(|visit| starts[visit]), [0.0, 8.0, 16.0, 17.0]);
    }
}
