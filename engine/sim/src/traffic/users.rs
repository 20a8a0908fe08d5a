//! Users who register, and who change their tags, language, zone and quiet hours.

use std::rc::Rc;

use corelane_core::dispatch::Request;
use corelane_core::fatigue::{QuietHours, SettingsPatch, Zone};
use corelane_core::identity::{Digest, UserKey};
use corelane_core::user::Registration;

use super::operator::{ask, new_device};
use super::{USERS, by_partition, tag_names};
use crate::dice;
use crate::model::Profile;
use crate::node::Cluster;
use crate::plan::{LOCALES, QUIET_FROM_MINUTE, QUIET_UNTIL_MINUTES, TAGS, ZONES, user_name};

/// Some are left to register later, or never.
pub fn import_most(cluster: &Rc<Cluster>) {
    import(cluster, (0..cluster.plan.population).filter(|_| !dice::one_in(6)).collect());
}

pub fn change_some(cluster: &Rc<Cluster>) {
    let population = cluster.plan.population;
    import(cluster, (0..=dice::below(population / 4)).map(|_| dice::below(population)).collect());
}

/// Passes over a user whose last change has no reply yet.
fn import(cluster: &Rc<Cluster>, users: Vec<usize>) {
    for (partition, users) in by_partition(cluster, users) {
        let (mut changes, mut changed) = (Vec::new(), Vec::new());
        for user in users {
            let Some(old) = cluster.model().users.settled(user) else { continue };
            let new = vary(user, old);
            let has_device = !old.is_registered && user >= USERS && !dice::one_in(8);
            let (device, devices) = has_device.then(|| new_device(cluster, user)).unzip();
            cluster.model().users.note_asked(user, new);
            let patch = SettingsPatch { devices, ..patch(user, old, new) };
            changes.push((Digest::of_user(&user_name(user)), patch));
            changed.push((user, device));
        }
        cluster.see_through(async move |cluster| {
            ask(cluster, UserKey::of_partition(partition), Request::ChangeUsers(changes)).await;
            for (user, device) in changed {
                cluster.model().users.note_confirmed(user);
                device.into_iter().for_each(|device| cluster.model().note_registered(device));
            }
        });
    }
}

fn vary(user: usize, old: Profile) -> Profile {
    let is_new = || !old.is_registered || dice::one_in(2);
    // Quiet hours would exempt those who get single messages from the checks of order and latency.
    let is_quiet = user >= USERS && dice::one_in(3);
    let quiet_until = is_quiet.then(|| dice::pick(&QUIET_UNTIL_MINUTES));
    Profile {
        is_registered: true,
        tags: if is_new() { dice::below(1 << TAGS.len()) as u8 } else { old.tags },
        locale: if is_new() { dice::below(LOCALES.len()) } else { old.locale },
        zone: if is_new() { dice::pick(&[0, 0, 1, 2]) } else { old.zone },
        quiet_until: if is_new() { quiet_until } else { old.quiet_until },
    }
}

/// It has only what differs.
fn patch(user: usize, old: Profile, new: Profile) -> SettingsPatch {
    let time = |minute: i64| format!("{:02}:{:02}", minute / 60, minute % 60);
    let hours =
        |end| QuietHours::new(&time(QUIET_FROM_MINUTE), &time(end)).expect("they are times");
    let zone = || Zone::try_from(ZONES[new.zone].0.to_owned()).expect("it is a zone");
    let registration = Registration {
        name: user_name(user),
        locale: (new.locale != old.locale).then(|| LOCALES[new.locale].0.into()),
        tags: (new.tags != old.tags).then(|| tag_names(new.tags)),
    };
    SettingsPatch {
        zone: (new.zone != old.zone).then(|| (new.zone > 0).then(zone)),
        quiet_hours: (new.quiet_until != old.quiet_until).then(|| new.quiet_until.map(hours)),
        registration: Some(registration),
        ..SettingsPatch::default()
    }
}
