//! Checks one book: each posting against those before it, and the rows against them all.
//!
//! It does its own sums, and shares none with the [`Book`](crate::book::Book) that it judges.

use bytes::Bytes;
use corelane_core::identity::partition_of;
use hashbrown::HashMap;

use super::saved::{Expectation, Expectations};
use super::{Audit, Discrepancy, STUCK_AFTER_MS, STUCK_CREDITS};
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
    expectations: Expectations,
}

impl<'a> Examiner<'a> {
    pub fn new(audit: &'a mut Audit, partition: u32) -> Examiner<'a> {
        let accounts = (0..PAGES).map(|_| HashMap::new()).collect();
        Examiner {
            audit,
            partition,
            sequence: 0,
            accounts,
            envelopes: HashMap::new(),
            expectations: Expectations::default(),
        }
    }

    /// The entries that are still to come.
    pub fn wanted(&self) -> std::ops::Range<u64> {
        self.sequence..self.audit.cut.end(self.partition)
    }

    /// Says that the store has none of the wanted entries below a sequence.
    pub fn skip_to(&mut self, sequence: u64) {
        let sequence = sequence.min(self.wanted().end);
        if sequence > self.sequence {
            self.fault(
                None,
                None,
                format!("entries {} to {} are missing", self.sequence, sequence - 1),
            );
            self.sequence = sequence;
        }
    }

    pub fn add_entry(&mut self, sequence: u64, entry: &[u8]) {
        self.skip_to(sequence);
        if self.wanted().is_empty() {
            return;
        }
        let records = format::decode_all(entry).unwrap_or_else(|error| {
            self.fault(None, None, format!("the entry cannot be read: {error}"));
            Vec::new()
        });
        for record in records {
            match record {
                Record::Moved(movement) => self.check_movement(movement),
                Record::Claimed { envelope, index, user, amount, number, at_ms } => {
                    if let Some((envelope, tenant)) =
                        self.check_claim(envelope, index, user, amount)
                    {
                        self.follow(
                            Credit { envelope, number, tenant, user: user.into(), amount },
                            at_ms,
                        );
                    }
                }
                Record::Notice(_) | Record::Noticed(_) => {}
            }
        }
        self.sequence += 1;
    }

    pub fn wanted_rows(&self) -> Vec<RowId> {
        self.expectations.0.keys().copied().collect()
    }

    pub fn add_row(&mut self, id: RowId, row: Option<Bytes>) {
        self.expectations.check(id, row).into_iter().for_each(|it| self.audit.report.add(it));
    }

    /// Notes what a posting must have left in a row, if it is older than the checkpoint.
    fn expect(
        &mut self,
        row: RowId,
        account: (&str, &str),
        envelope: Option<EnvelopeId>,
        note: impl FnOnce(&mut Expectation),
    ) {
        if self.sequence < self.audit.cut.0[self.partition as usize].saved_below {
            let blame = self.here(Some(account), envelope);
            let expectation = self.expectations.0.entry(row).or_default();
            expectation.blame = blame;
            note(expectation);
        }
    }

    fn here(&self, account: Option<(&str, &str)>, envelope: Option<EnvelopeId>) -> Discrepancy {
        let (tenant, user) = account.map(|(tenant, user)| (tenant.into(), user.into())).unzip();
        let (partition, entry) = (self.partition, Some(self.sequence));
        Discrepancy { partition, entry, tenant, user, envelope, problem: String::new() }
    }

    fn fault(
        &mut self,
        account: Option<(&str, &str)>,
        envelope: Option<EnvelopeId>,
        problem: String,
    ) {
        self.audit.report.add(Discrepancy { problem, ..self.here(account, envelope) });
    }

    fn check_movement(&mut self, movement: Movement) {
        let Movement { tenant, user, cause, amount, balance, .. } = movement;
        let (key, account) = (Key::of_account(tenant, user), Some((tenant, user)));
        let holder = self.accounts[usize::from(Page::of(key))].entry(key).or_insert_with(|| {
            Holder { tenant: tenant.into(), user: user.into(), balance: 0, changed_in: 0 }
        });
        // It goes on from the stated balance, so that one fault is reported once.
        let before = std::mem::replace(&mut holder.balance, balance);
        holder.changed_in = self.sequence;
        let change = if cause.is_debit() { -i128::from(amount) } else { amount.into() };
        if before.checked_add_signed(change) != Some(balance) {
            self.fault(
                account,
                None,
                format!("a change of {change} takes a balance of {before} to {balance}"),
            );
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
                self.expect(row, (tenant, user), None, |it| _ = it.receipt.get_or_insert(receipt));
            }
            Cause::Send { envelope: id, terms, .. } => {
                self.expect(RowId::Envelope(id.key, 0), (tenant, user), Some(id), |_| {});
                let (tenant, shares) = (tenant.into(), terms.shares);
                let sent =
                    Unsettled { id, tenant, sender: key, remaining: amount, claimed: 0, shares };
                if self.envelopes.insert(id.key, sent).is_some() {
                    self.fault(account, Some(id), "the envelope was sent twice".into());
                }
            }
            Cause::Credit { envelope, number } => {
                let credit =
                    Credit { envelope, number, tenant: tenant.into(), user: user.into(), amount };
                self.audit.match_credit(
                    &credit,
                    self.partition,
                    -1,
                    (self.partition, self.sequence),
                );
            }
            Cause::Refund { envelope: id } => {
                self.expect(RowId::Envelope(id.key, 0), (tenant, user), Some(id), |it| {
                    it.is_refunded = true
                });
                let open = self.envelopes.remove(&id.key).filter(|open| open.sender == key);
                let held = open.map_or(0, |open| open.remaining);
                if held != amount {
                    self.fault(
                        account,
                        Some(id),
                        format!("{amount} was refunded, and {held} was left"),
                    );
                }
            }
        }
    }

    /// Returns the envelope and its tenant, if it is open.
    fn check_claim(
        &mut self,
        key: Key,
        index: u32,
        user: &str,
        amount: u64,
    ) -> Option<(EnvelopeId, String)> {
        let Some(open) = self.envelopes.get_mut(&key) else {
            self.fault(None, None, "a share was claimed of an envelope that is not open".into());
            return None;
        };
        let (id, tenant, held, expected) =
            (open.id, open.tenant.clone(), open.remaining, open.claimed);
        (open.remaining, open.claimed) = (held.saturating_sub(amount), index.saturating_add(1));
        let is_last = open.claimed >= open.shares;
        if is_last {
            self.envelopes.remove(&key);
        }
        if index != expected {
            self.fault(
                Some((&tenant, user)),
                Some(id),
                format!("claim {index} stands in the place of claim {expected}"),
            );
        } else if amount > held || is_last && amount < held {
            self.fault(
                Some((&tenant, user)),
                Some(id),
                format!("claim {index} took {amount}, and {held} was left"),
            );
        }
        self.expect(RowId::of_claim(key, index), (&tenant, user), Some(id), |it| {
            it.add_claim(index)
        });
        self.audit.report.totals(&tenant).postings += 1;
        Some((id, tenant))
    }

    /// Finds out whether a claim's credit had arrived by the cut.
    fn follow(&mut self, credit: Credit, claimed_ms: i64) {
        let Audit { cut, report, .. } = &mut *self.audit;
        let to = partition_of(&credit.user, cut.0.len() as u32);
        if cut.0[to as usize].exchange.has_received(self.partition, credit.number) {
            return self.audit.match_credit(&credit, to, 1, (self.partition, self.sequence));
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
        let in_page = |problem| Discrepancy { partition, problem, ..Discrepancy::default() };
        let mut saved = match rows::read::<Page>(row) {
            Ok(page) => Some(page.unwrap_or_default().accounts),
            Err(error) => {
                report.add(in_page(format!("page {number} cannot be read: {error}")));
                None
            }
        };
        for (key, holder) in std::mem::take(&mut self.accounts[usize::from(number)]) {
            let Holder { tenant, user, balance, changed_in } = holder;
            report.totals(&tenant).balances += balance;
            let Some(stored) = saved.as_mut().map(|it| it.remove(&key).unwrap_or_default()) else {
                continue;
            };
            // A recovery would replay a later posting over it, and a page may be newer than the cut.
            if changed_in < saved_below && stored.changed_in < end && stored.balance != balance {
                let problem = format!(
                    "the saved balance is {}, and the postings give {balance}",
                    stored.balance
                );
                let (tenant, user) = (Some(tenant.into()), Some(user.into()));
                report.add(Discrepancy {
                    entry: Some(changed_in),
                    tenant,
                    user,
                    ..in_page(problem)
                });
            }
        }
        for stray in saved.iter().flat_map(HashMap::values).filter(|it| it.changed_in < end) {
            report.add(in_page(format!(
                "page {number} has an account with no postings, saved in entry {}",
                stray.changed_in
            )));
        }
    }

    pub fn finish(self) {
        let (partition, Audit { cut, report, .. }) = (self.partition, self.audit);
        if let Some(error) = &cut.0[partition as usize].damage {
            let problem = format!("its checkpoint cannot be read: {error}");
            report.add(Discrepancy { partition, problem, ..Discrepancy::default() });
        }
        for open in self.envelopes.into_values() {
            report.totals(&open.tenant).envelopes += u128::from(open.remaining);
        }
    }
}
