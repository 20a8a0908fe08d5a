//! Gives campaigns their turns: each chooses its audience, and then passes over the rows that wait.

use hashbrown::HashMap;

use super::recipients::{Look, Made, Maker, has_room, most_ahead};
use super::{audience, dedup, prefetch};
use crate::campaign::{Audience, Campaign};
use crate::dispatch::drafts::Drafts;
use crate::dispatch::partition::Phase;
use crate::dispatch::pipeline::Pipeline;
use crate::dispatch::routes::RouteId;
use crate::journal::{STRIPE_ROWS, WalkStep};
use crate::state::stripe_of;
use crate::trace::Cause;
use crate::{Outcome, PerLane};

/// Work is counted in rows that are looked at. Making a message is so many, and more if it is large.
const MESSAGE_WORK: usize = 16;
const BYTES_PER_WORK: usize = 64;
/// While a channel is stuck, a pass leaves its users and goes on with the others'. The next passes
/// wait at the first such user, or each would read all the rows for the sake of a few.
const PASSING_OVER_INTERVAL_MS: i64 = 10_000;
const STUCK_REST_MS: i64 = 100;
/// Campaigns that wait for room are looked at in every turn, so any more than these rest.
const MOST_STALLED: usize = 32;

#[derive(Default)]
pub struct Walking {
    /// Of the campaigns that are under way.
    drafts: HashMap<u32, Drafts>,
    made: Vec<Made>,
    scratch: Vec<u8>,
}

/// What a call may still do.
struct Budget {
    work: usize,
    may_choose: bool,
}

fn rate_of(p: &Pipeline, campaign: &Campaign) -> Option<f64> {
    campaign.rate.map(|rate| f64::from(rate) * p.partitions.share())
}

fn is_stuck(p: &Pipeline, route: RouteId) -> bool {
    p.cx.policy.channels.len() > 1 && p.scheduler.channel_holdup(route).is_some()
}

fn is_stalled(p: &Pipeline, campaign: &Campaign) -> bool {
    p.walkers[campaign.number].stalled_on.is_some_and(|route| {
        let may_pass_over =
            || is_stuck(p, route) && p.partitions.has_room_for(campaign.identity.lane, &p.cx);
        !has_room(p, campaign.number, route, most_ahead(rate_of(p, campaign))) && !may_pass_over()
    })
}

/// A partition's even part of how fast the shard's recipients get done.
pub fn per_second(p: &mut Pipeline, campaign: u32) -> f64 {
    let walker = &mut p.walkers[campaign];
    let walks = walker.partitions().filter_map(|it| p.partitions[it].state.walks.get(campaign));
    let done = walks.map(|walk| walk.chosen().count().saturating_sub(walk.remaining())).sum();
    walker.speed.sample(done, p.cx.now.steady_us) / walker.partitions().len() as f64
}

/// On the steady clock.
pub fn deadline_us(p: &Pipeline) -> Option<u64> {
    let mut awake = p.walkers.awake().filter_map(|number| p.cx.controls.campaigns().get(number));
    if p.walkers.awake().len() > MOST_STALLED
        || awake.any(|it| !p.walkers[it.number].choosing.is_empty() || !is_stalled(p, it))
    {
        return Some(0);
    }
    let wake_ms = p.walkers.next_wake_ms()?.saturating_sub(p.cx.now.wall_ms).max(0);
    Some(p.cx.now.steady_us.saturating_add((wake_ms as u64).saturating_mul(1000)))
}

impl Walking {
    /// Returns the lanes for which it has made messages.
    pub fn take_turns(&mut self, p: &mut Pipeline, messages: usize) -> PerLane<bool> {
        let mut budget = Budget { work: messages * MESSAGE_WORK, may_choose: true };
        let mut lanes = PerLane::default();
        p.walkers.wake_due(p.cx.now.wall_ms);
        let turns = p.walkers.awake().len();
        for _ in 0..turns {
            let next = p.walkers.next_turn().and_then(|it| p.cx.controls.campaigns().get(it));
            let Some(campaign) = next.cloned() else { break };
            let before = budget.work;
            if let Err(until_ms) = self.take_turn(p, &campaign, &mut budget) {
                p.walkers.sleep(campaign.number, until_ms);
                if until_ms > p.cx.now.wall_ms.saturating_add(PASSING_OVER_INTERVAL_MS) {
                    self.drafts.remove(&campaign.number);
                }
            }
            if !p.walkers.has(campaign.number) {
                self.drafts.remove(&campaign.number);
            }
            lanes[campaign.identity.lane] |= budget.work < before;
            budget.work = budget.work.saturating_sub(1);
            if budget.work == 0 {
                break;
            }
        }
        lanes
    }

    /// Fails with the time until which the campaign has nothing to do.
    fn take_turn(
        &mut self,
        p: &mut Pipeline,
        campaign: &Campaign,
        budget: &mut Budget,
    ) -> Result<(), i64> {
        let (number, now, edition) = (campaign.number, p.cx.now, p.cx.edition);
        // A recalled campaign hurries through its rows, so that each has its ending.
        let is_recalled = p.cx.controls.recall_of(campaign).is_some();
        if !is_recalled && p.cx.controls.campaigns().is_paused(campaign) {
            return Err(i64::MAX);
        } else if !is_recalled && now.wall_ms < campaign.start.earliest_ms() {
            return Err(campaign.start.earliest_ms());
        }
        if is_recalled {
            p.walkers[number].choosing.clear();
        } else if budget.may_choose && audience::choose(p, campaign) {
            budget.may_choose = false;
        }
        let is_choosing = !p.walkers[number].choosing.is_empty();
        let rest = |until_ms| if is_choosing { Ok(()) } else { Err(until_ms) };
        if is_stalled(p, campaign) {
            let is_crowded = p.walkers.awake().len() > MOST_STALLED;
            return if is_crowded { rest(now.wall_ms + STUCK_REST_MS) } else { Ok(()) };
        }
        p.walkers[number].stalled_on = None;
        if let Err(until_ms) = p.walkers[number].find_cursor(now.wall_ms) {
            return rest(until_ms);
        }
        let rate = rate_of(p, campaign).filter(|_| !is_recalled);
        let allowed = match rate.map(|rate| p.walkers[number].allowance(rate, now.steady_us)) {
            Some(Err(wait_ms)) => return rest(now.wall_ms.saturating_add(wait_ms)),
            Some(Ok(allowed)) => allowed,
            None => usize::MAX,
        };
        if !self.drafts.get(&number).is_some_and(|it| it.is_of(campaign, edition)) {
            let drafts = Drafts::new(campaign, &p.cx.policy, edition);
            let drafts =
                drafts.or_else(|| is_recalled.then(|| Drafts::unchecked(campaign, edition)));
            let Some(drafts) = drafts else { return rest(i64::MAX) };
            self.drafts.insert(number, drafts);
        }

        let partition = p.walkers[number].cursor().partition;
        if p.partitions[partition].phase != Phase::Serving {
            p.walkers.remove(number, partition);
            return Ok(());
        }
        let matcher = match &campaign.audience {
            Audience::Registered(filter) => {
                Some(p.partitions[partition].state.roster.matcher(filter))
            }
            Audience::List => None,
        };
        let Some(drafts) = self.drafts.get_mut(&number) else { return Ok(()) };
        let (scratch, most_ahead) = (&mut self.scratch, most_ahead(rate));
        let mut maker =
            Maker { campaign, partition, is_recalled, matcher, drafts, scratch, most_ahead };
        if !p.walkers[number].speed.has_begun() {
            per_second(p, number);
        }
        pass(p, &mut maker, &mut budget.work, allowed, &mut self.made);
        let (taken, leaving) = (self.made.len(), admit(p, &maker, &mut self.made));
        p.walkers[number].note_taken(taken, leaving);
        if p.walkers[number].cursor().row.is_none() {
            audience::close_when_due(p, campaign);
        }
        Ok(())
    }
}

/// Moves the cursor on, until it has made so many messages or must stop.
fn pass(p: &mut Pipeline, maker: &mut Maker, work: &mut usize, most: usize, made: &mut Vec<Made>) {
    let (number, partition, now_ms) = (maker.campaign.number, maker.partition, p.cx.now.wall_ms);
    while *work > 0 && made.len() < most {
        let (cursor, walk) =
            (p.walkers[number].cursor(), p.partitions[partition].state.walks.get(number));
        let from = cursor.row.unwrap_or(0);
        let unheld = cursor.unheld.first_from(from);
        let next =
            walk.and_then(|it| it.waiting().first_from(from)).into_iter().chain(unheld).min();
        let Some(row) = next else {
            let cursor = p.walkers[number].cursor_mut();
            cursor.row = None;
            if std::mem::take(&mut cursor.has_passed_over) {
                (cursor.again_ms, cursor.passes_over_from_ms) =
                    (now_ms, now_ms + PASSING_OVER_INTERVAL_MS);
            }
            return;
        };
        let taken = walk.filter(|_| unheld == next).and_then(|walk| walk.taken_version(row));
        if unheld == next && taken.is_none() {
            // It has been recalled meanwhile.
            p.walkers[number].cursor_mut().unheld.remove(stripe_of(row));
            continue;
        }
        let look = maker.look(p, row, taken);
        let is_stuck = matches!(look, Look::NoRoom(route) if is_stuck(p, route))
            && p.partitions.has_room_for(maker.campaign.identity.lane, &p.cx);
        let walker = &mut p.walkers[number];
        let cursor = walker.cursor_mut();
        (cursor.row, *work) = (Some(row.saturating_add(1)), *work - 1);
        if unheld == next && matches!(look, Look::Made(_) | Look::Gone) {
            cursor.unheld.remove(stripe_of(row));
        }
        match look {
            Look::Made(message) => {
                let bytes = maker.scratch.len() / 16 + corelane_content::take_work();
                *work = work.saturating_sub(MESSAGE_WORK - 1 + bytes / BYTES_PER_WORK);
                made.push(message);
            }
            Look::Gone => audience::drop_row(p, maker.campaign, partition, row),
            Look::NotBefore(due_ms) => cursor.again_ms = cursor.again_ms.min(due_ms),
            Look::NoRoom(_) if is_stuck && now_ms >= cursor.passes_over_from_ms => {
                cursor.has_passed_over = true;
            }
            Look::NoRoom(route) => {
                cursor.row = Some(row);
                match is_stuck {
                    true => cursor.rests_until_ms = now_ms + STUCK_REST_MS,
                    false => walker.stalled_on = Some(route),
                }
                return;
            }
        }
    }
}

/// Journals that the messages are taken, and sends each on its way. Returns how many are to leave.
fn admit(p: &mut Pipeline, maker: &Maker, made: &mut Vec<Made>) -> usize {
    let Maker { campaign, partition, is_recalled, .. } = *maker;
    let fresh = made.iter().map(|it| &p.messages[it.handle]).filter(|held| held.awaits_commit);
    let mut rows = fresh.filter_map(|held| Some(held.stored.recipient()?.row)).peekable();
    let mut writer = p.partitions.writer(partition, &p.cx);
    while let Some((stripe, mut bits)) = rows.next().map(stripe_of) {
        while let Some(row) = rows.next_if(|row| row / STRIPE_ROWS == stripe) {
            bits |= stripe_of(row).1;
        }
        writer.walk(
            campaign.number,
            WalkStep::Took { stripe, rows: bits, version: campaign.version() },
        );
    }
    drop(rows);
    if made.len() > 1 {
        prefetch::for_intake(p, made.iter().map(|it| it.handle), made.iter().map(|it| &it.id));
    }
    let mut leaving = 0;
    for Made { handle, id, ending } in made.drain(..) {
        if !dedup::is_new(p, handle, id) {
            continue;
        }
        match ending.filter(|_| !is_recalled) {
            Some((outcome, cause)) => p.finish(handle, outcome, cause),
            None if p.is_recalled(&p.messages[handle]) => {
                p.finish(handle, Outcome::Recalled, Cause::None)
            }
            None => {
                leaving += usize::from(
                    campaign.rate.is_some() && p.objection(&p.messages[handle]).is_none(),
                );
                p.join_line(handle);
            }
        }
    }
    leaving
}
