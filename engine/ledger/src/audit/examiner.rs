//! Checks one book: each posting against those before it, and the rows against them all.
//!
//! It does its own sums, and shares none with the [`Book`](crate::book::Book) that it judges.

use bytes::Bytes;
use corelane_core::identity::partition_of;
use hashbrown::HashMap;

use super::saved::Expectation;
use super::{Audit, Discrepancy, STUCK_AFTER_MS, STUCK_CREDITS, Subject};
use crate::envelope::Share;
use crate::posting::{Cause, Credit, Direction, Movement, Record};
use crate::rows::{self, Account, PAGES, Page, Receipt, RowId};
use crate::{EnvelopeId, Key, format};

struct Holder {
    tenant: Box<str>,
    user: Box<str>,
    balance: u128,
    changed_in: u64,
}

struct Unsettled {
    id: EnvelopeId,
    tenant: String,
    sender: Key,
    remaining: u64,
    claimed: u32,
    shares: u32,
}

/// Takes the book's entries up to the cut's end, and between them the rows that it wants. Then it
/// takes each page, and `finish`.
pub struct Examiner<'a> {
    audit: &'a mut Audit,
    partition: u32,
    /// That of the entry in hand.
    sequence: u64,
    accounts: Vec<HashMap<Key, Holder>>,
    envelopes: HashMap<Key, Unsettled>,
    expectations: HashMap<RowId, Expectation>,
}

impl<'a> Examiner<'a> {
    pub fn new(audit: &'a mut Audit, partition: u32) -> Examiner<'a> {
        let accounts = (0..PAGES).map(|_| HashMap::new()).collect();
        let (envelopes, expectations) = Default::default();
        Examiner { audit, partition, sequence: 0, accounts, envelopes, expectations }
    }

    /// The entries that are still to come.
    pub fn wanted(&self) -> std::ops::Range<u64> {
        self.sequence..self.audit.cut.end(self.partition)
    }

    /// Says that the store has none of the wanted entries below a sequence.
    pub fn skip_to(&mut self, sequence: u64) {
        let sequence = sequence.min(self.wanted().end);
        if sequence > self.sequence {
            self.fault(format!("entries {} to {} are missing", self.sequence, sequence - 1));
            self.sequence = sequence;
        }
    }

    pub fn add_entry(&mut self, sequence: u64, entry: &[u8]) {
        self.skip_to(sequence);
        if self.wanted().is_empty() {
            return;
        }
        let records = format::decode_all(entry).unwrap_or_else(|error| {
            self.fault(format!("the entry cannot be read: {error}"));
            Vec::new()
        });
        for record in records {
            match record {
                Record::Moved(movement) => self.check_movement(movement),
                Record::Claimed { envelope, index, user, amount, number, at_ms } => {
                    self.check_claim(envelope, index, Share { user, amount, at_ms }, number);
                }
                Record::Notice(_) | Record::Noticed(_) => {}
            }
        }
        self.sequence += 1;
    }

    pub fn wanted_rows(&self) -> Vec<RowId> {
        self.expectations.keys().copied().collect()
    }

    pub fn add_row(&mut self, id: RowId, row: Option<Bytes>) {
        let unmet = self.expectations.remove(&id).and_then(|it| it.check(id, row));
        unmet.into_iter().for_each(|it| self.audit.report.add(it));
    }

    /// Notes what a posting must have left in a row, if it is older than the checkpoint.
    fn expect(&mut self, row: RowId, subject: Subject, note: impl FnOnce(&mut Expectation)) {
        if self.sequence < self.audit.cut.0[self.partition as usize].saved_below {
            let blame = self.here().about(subject);
            let expectation = self.expectations.entry(row).or_default();
            expectation.blame = blame;
            note(expectation);
        }
    }

    fn here(&self) -> Discrepancy {
        Discrepancy { partition: self.partition, entry: Some(self.sequence), ..Default::default() }
    }

    fn fault(&mut self, problem: String) {
        self.audit.report.add(Discrepancy { problem, ..self.here() });
    }

    fn blame(&mut self, subject: Subject, problem: String) {
        self.audit.report.add(Discrepancy { problem, ..self.here().about(subject) });
    }

    fn check_movement(&mut self, movement: Movement) {
        let Movement { tenant, user, cause, amount, balance, .. } = movement;
        let (key, about) = (Key::of_account(tenant, user), |envelope| (tenant, user, envelope));
        let holder = self.accounts[usize::from(Page::of(key))].entry(key).or_insert_with(|| {
            Holder { tenant: tenant.into(), user: user.into(), balance: 0, changed_in: 0 }
        });
        // It goes on from the stated balance, so that one fault is reported once.
        let before = std::mem::replace(&mut holder.balance, balance);
        holder.changed_in = self.sequence;
        let change = cause.change(amount);
        if before.checked_add_signed(change) != Some(balance) {
            let problem = format!("a change of {change} takes a balance of {before} to {balance}");
            self.blame(about(None), problem);
        }
        let totals = self.audit.report.totals(tenant);
        totals.postings += 1;
        match cause {
            Cause::Transfer { direction, id } => {
                let is_deposit = direction == Direction::Deposit;
                let total = if is_deposit { &mut totals.deposits } else { &mut totals.withdrawals };
                *total += u128::from(amount);
                let receipt =
                    Receipt { amount, after: Account { balance, changed_in: self.sequence } };
                let row = RowId::Receipt(direction.key(tenant, user, id));
                self.expect(row, about(None), |it| _ = it.receipt.get_or_insert(receipt));
            }
            Cause::Send { envelope: id, terms, .. } => {
                self.expect(RowId::Envelope(id.key, 0), about(Some(id)), |_| {});
                let (tenant, shares) = (tenant.into(), terms.shares);
                let sent =
                    Unsettled { id, tenant, sender: key, remaining: amount, claimed: 0, shares };
                if self.envelopes.insert(id.key, sent).is_some() {
                    self.blame(about(Some(id)), "the envelope was sent twice".into());
                }
            }
            Cause::Credit { envelope, number } => {
                let (tenant, user) = (tenant.into(), user.into());
                let credit = Credit { envelope, number, tenant, user, amount };
                self.audit.match_credit(&credit, self.partition, -1, self.here());
            }
            Cause::Refund { envelope: id } => {
                self.expect(RowId::Envelope(id.key, 0), about(Some(id)), |it| {
                    it.is_refunded = true
                });
                let open = self.envelopes.remove(&id.key).filter(|open| open.sender == key);
                let held = open.map_or(0, |open| open.remaining);
                if held != amount {
                    let problem = format!("{amount} was refunded, and {held} was left");
                    self.blame(about(Some(id)), problem);
                }
            }
        }
    }

    fn check_claim(&mut self, key: Key, index: u32, share: Share<&str>, number: u64) {
        let Share { user, amount, at_ms } = share;
        let Some(open) = self.envelopes.get_mut(&key) else {
            return self.fault("a share was claimed of an envelope that is not open".into());
        };
        let (id, tenant, held, expected) =
            (open.id, open.tenant.clone(), open.remaining, open.claimed);
        (open.remaining, open.claimed) = (held.saturating_sub(amount), index.saturating_add(1));
        let is_last = open.claimed >= open.shares;
        if is_last {
            self.envelopes.remove(&key);
        }
        let subject = (&*tenant, user, Some(id));
        if index != expected {
            self.blame(subject, format!("claim {index} stands in the place of claim {expected}"));
        } else if amount > held || is_last && amount < held {
            self.blame(subject, format!("claim {index} took {amount}, and {held} was left"));
        }
        self.expect(RowId::of_claim(key, index), subject, |it| it.add_claim(index));
        self.audit.report.totals(&tenant).postings += 1;
        self.follow(Credit { envelope: id, number, tenant, user: user.into(), amount }, at_ms);
    }

    /// Finds out whether a claim's credit had arrived by the cut.
    fn follow(&mut self, credit: Credit, claimed_ms: i64) {
        let Audit { cut, report, .. } = &mut *self.audit;
        let to = partition_of(&credit.user, cut.0.len() as u32);
        if cut.0[to as usize].exchange.has_received(self.partition, credit.number) {
            return self.audit.match_credit(&credit, to, 1, self.here());
        }
        report.totals(&credit.tenant).credits += u128::from(credit.amount);
        if report.at_ms - claimed_ms >= STUCK_AFTER_MS && report.stuck.len() < STUCK_CREDITS {
            report.stuck.push((to, credit));
        }
    }

    /// Compares the balances that an owner would start from with those that the entries give.
    pub fn add_page(&mut self, number: u8, row: Option<Bytes>) {
        let (partition, Audit { cut, report, .. }) = (self.partition, &mut *self.audit);
        let (saved_below, end) = (cut.0[partition as usize].saved_below, cut.end(partition));
        let saved = rows::read::<Page>(row).inspect_err(|error| {
            report
                .add(Discrepancy::of(partition, format!("page {number} cannot be read: {error}")));
        });
        let mut saved = saved.ok().map(|page| page.unwrap_or_default().accounts);
        for (key, holder) in std::mem::take(&mut self.accounts[usize::from(number)]) {
            let Holder { tenant, user, balance, changed_in } = holder;
            report.totals(&tenant).balances += balance;
            let Some(saved) = &mut saved else { continue };
            let Account { balance: stored, changed_in: saved_in } =
                saved.remove(&key).unwrap_or_default();
            // A recovery would replay a later posting over it, and a page may be newer than the cut.
            if changed_in < saved_below && saved_in < end && stored != balance {
                let problem =
                    format!("the saved balance is {stored}, and the postings give {balance}");
                let found = Discrepancy::of(partition, problem).about((&tenant, &user, None));
                report.add(Discrepancy { entry: Some(changed_in), ..found });
            }
        }
        let strays = saved.iter().flat_map(HashMap::values).map(|stray| stray.changed_in);
        for entry in strays.filter(|&entry| entry < end) {
            let problem =
                format!("page {number} has an account with no postings, saved in entry {entry}");
            report.add(Discrepancy::of(partition, problem));
        }
    }

    pub fn finish(self) {
        let (partition, Audit { cut, report, .. }) = (self.partition, self.audit);
        if let Some(error) = &cut.0[partition as usize].damage {
            report
                .add(Discrepancy::of(partition, format!("its checkpoint cannot be read: {error}")));
        }
        for open in self.envelopes.into_values() {
            report.totals(&open.tenant).envelopes += u128::from(open.remaining);
        }
    }
}
