use bytes::Bytes;
use futures_util::FutureExt;
use tokio::sync::watch;

use super::*;
use crate::clock::micros;
use crate::load::{Receipt, Schedule, Submission};

/// Acknowledges nothing until it holds `release_at` messages.
struct StalledIntake {
    held: watch::Sender<usize>,
    release_at: usize,
}

impl Intake for StalledIntake {
    fn burst_window(&self) -> usize {
        2
    }

    fn submit(&mut self, _: Bytes, users: &[u32]) -> Submission {
        self.held.send_modify(|held| *held += users.len());
        let (mut held, release_at) = (self.held.subscribe(), self.release_at);
        async move { Ok(held.wait_for(|&held| held >= release_at).await.map(|_| Receipt::default())?) }.boxed_local()
    }
}

async fn play(
    scenario: Scenario,
    lane: Lane,
    changes: [PhaseChange; 2],
    release_at: usize,
) -> SendLog {
    let (change, received) = mpsc::channel(2);
    changes.into_iter().for_each(|next| change.try_send(next).unwrap());
    let intake = Box::new(StalledIntake { held: watch::Sender::new(0), release_at });
    let sender =
        Sender::new(lane, scenario.into(), intake, Clock::start(), Tallies::default(), received);
    sender.unwrap().run(None).await.unwrap()
}

fn changes(phase: usize, end: Duration) -> [PhaseChange; 2] {
    [PhaseChange { phase: Some(phase), at: Duration::ZERO }, PhaseChange { phase: None, at: end }]
}

#[tokio::test]
async fn the_whole_plan_is_sent_while_no_reply_comes() {
    let (scenario, end) = (Scenario::load("flood").unwrap(), Duration::from_millis(50));
    let mut plan = Plan::new(&scenario, Lane::Normal, 0, 0).unwrap();
    let mut planned = Vec::new();
    let mut due = plan.next_gap(1000);
    while due < end {
        planned.push((micros(due), plan.next_user()));
        due += plan.next_gap(1000);
    }

    let send_log = play(scenario, Lane::Normal, changes(0, end), planned.len()).await;

    let intended = send_log.requests.iter().map(|request| request.intended_us);
    assert_eq!(intended.zip(send_log.users).collect::<Vec<_>>(), planned);
    assert!(send_log.requests.iter().all(|request| request.sent_us >= request.intended_us));
}

#[tokio::test]
async fn the_streams_of_a_lane_are_merged_by_time_and_keep_their_terms() {
    let (scenario, end) = (Scenario::load("scheduled").unwrap(), Duration::from_millis(100));
    let light = scenario.phases.iter().position(|phase| phase.name == "light").unwrap();

    let requests = play(scenario, Lane::Normal, changes(light, end), 0).await.requests;

    assert!(requests.is_sorted_by(|a, b| a.intended_us < b.intended_us));
    for delay_us in [1_000_000, 16_000_000] {
        let own = requests.iter().filter(|one| one.stamp.schedule == Schedule::After(delay_us));
        assert!((20..60).contains(&own.count()));
    }
}

#[tokio::test]
async fn a_burst_is_sent_in_batches_that_are_all_due_at_its_start() {
    let mut scenario = Scenario::load("flood").unwrap();
    scenario.phases[2].burst.as_mut().unwrap().messages = 2500;

    let send_log = play(scenario, Lane::Bulk, changes(2, Duration::ZERO), 2000).await;

    let batches = send_log.requests.iter().map(|sent| (sent.sequences.clone(), sent.intended_us));
    assert_eq!(batches.collect::<Vec<_>>(), [(0..1000, 0), (1000..2000, 0), (2000..2500, 0)]);
}
