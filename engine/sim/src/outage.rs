//! A long outage of some channels, with traffic and other faults meanwhile, and what must follow it.

use std::rc::Rc;

use strum::VariantArray;

use crate::dice;
use crate::faults;
use crate::model::{RECOVERY_MS, check_recovered};
use crate::node::Cluster;
use crate::plan::{CHANNELS, Fault, STEADY};
use crate::sight::{Sight, see, see_if};
use crate::timeline::{now_ms, pause, sleep};
use crate::traffic::{self, campaigns, messages};
use crate::weather::Symptom;

const LENGTHS_MS: [i64; 6] = [5000, 20_000, 60_000, 200_000, 600_000, 3_600_000];
/// Long enough for any other fault to end, and for its partitions to find an owner.
const SETTLING_MS: i64 = 40_000;

/// Clears the weather before the first channel is back.
pub async fn play(cluster: &Rc<Cluster>) {
    let longest_ms = dice::pick(&LENGTHS_MS);
    let length_ms = dice::roll(longest_ms / 2..longest_ms);
    see(Sight::LongOutage);
    see_if(length_ms > 1_800_000, Sight::OutageOverHalfAnHour);
    let mut channels =
        Vec::from_iter((0..CHANNELS.len()).filter(|&it| it != STEADY && !dice::one_in(3)));
    channels.sort_by_cached_key(|_| dice::token());
    // They come back one at a time, so each is judged while those after it are still down.
    let start_ms = now_ms();
    for (place, &channel) in (0..).zip(&channels) {
        let (symptom, lasts_ms) =
            (dice::pick(Symptom::VARIANTS), length_ms + SETTLING_MS + place * RECOVERY_MS);
        note!("FAULT {} is {symptom:?} for {lasts_ms} ms", CHANNELS[channel]);
        cluster.weather.symptoms[channel].set(symptom);
        cluster.weather.provider_outages[channel].extend(lasts_ms);
    }

    for _ in 0..4 {
        messages::send_burst(cluster);
        campaigns::start_some(cluster);
        let fault = cluster.plan.faults.get(dice::below(Fault::VARIANTS.len()));
        fault.into_iter().for_each(|&fault| faults::strike(cluster, fault));
        pause(0..length_ms / 4).await;
    }
    sleep(start_ms + length_ms - now_ms()).await;
    traffic::clear_weather(cluster);
    cluster.weather.is_recovering.set(true);
    sleep(SETTLING_MS).await;
    for channel in channels {
        sleep(RECOVERY_MS).await;
        check_recovered(&cluster.model(), channel);
    }
}
