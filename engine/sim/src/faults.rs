//! What goes wrong, and for how long.

use strum::VariantArray;

use crate::dice;
use crate::node::{Cluster, Process};
use crate::plan::{CHANNELS, Fault};
use crate::services::SESSION_MS;
use crate::sight::{Sight, see};
use crate::weather::{Spell, Symptom};

pub fn crash(victim: &Process) {
    note!("FAULT {victim} crashes");
    see(Sight::Crash);
    victim.end();
}

pub fn strike(cluster: &Cluster, fault: Fault) {
    let Some(victim) = cluster.any_process(|_| true) else { return };
    let (weather, is_long) = (&cluster.weather, !dice::one_in(3));
    let duration_ms = dice::roll(if is_long { SESSION_MS..10_000 } else { 50..SESSION_MS });
    let begin = |spell: &Spell, subject: &dyn std::fmt::Display, sight| {
        note!("FAULT {fault:?} of {subject} for {duration_ms} ms");
        spell.extend(duration_ms);
        sight
    };
    see(match fault {
        Fault::Crash => return crash(&victim),
        Fault::Freeze if is_long => begin(&victim.frozen, &victim, Sight::FreezePastSession),
        Fault::Freeze => begin(&victim.frozen, &victim, Sight::ShortFreeze),
        Fault::Restart => {
            note!("{victim} is told to stop");
            victim.is_stopping.set(true);
            Sight::Restart
        }
        Fault::Rebalance => {
            cluster.group.borrow_mut().move_one();
            Sight::Rebalance
        }
        Fault::CutFromStore => begin(&victim.cut_from_store, &victim, Sight::CutFromStore),
        Fault::CutFromLog => begin(&victim.cut_from_log, &victim, Sight::CutFromLog),
        Fault::StoreOutage => begin(&weather.store_outage, &"all", Sight::StoreOutage),
        Fault::LogOutage => begin(&weather.log_outage, &"all", Sight::LogOutage),
        Fault::Congestion => begin(&weather.congestion, &"all", Sight::Congestion),
        Fault::ProviderOutage => {
            let at = 1 + dice::below(CHANNELS.len() - 1);
            weather.symptoms[at].set(dice::pick(Symptom::VARIANTS));
            begin(&weather.provider_outages[at], &CHANNELS[at], Sight::ProviderOutage)
        }
    });
}
