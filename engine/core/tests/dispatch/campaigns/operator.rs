//! What the API does to a world's users and campaigns.

use corelane_core::campaign::{Order, TagFilter};
use corelane_core::control::Directive;
use corelane_core::dispatch::{CampaignProgress, CampaignRequest, Reply, Request};
use corelane_core::fatigue::SettingsPatch;
use corelane_core::funnel::Stage;
use corelane_core::identity::{Digest, partition_of};
use corelane_core::user::Registration;

use super::words;
use crate::world::{PARTITIONS, World};

pub fn with(locale: &str, tags: &str) -> SettingsPatch {
    let (locale, tags) = (Some(locale.into()), Some(words(tags)));
    let registration = Some(Registration { name: String::new(), locale, tags });
    SettingsPatch { registration, ..SettingsPatch::default() }
}

pub fn in_zone(name: &str) -> SettingsPatch {
    SettingsPatch { zone: Some(Some(name.to_owned().try_into().unwrap())), ..Default::default() }
}

impl World {
    /// Registers each of the users with the same changes.
    pub fn import(&mut self, users: &[impl AsRef<str>], patch: SettingsPatch) {
        for partition in 0..PARTITIONS {
            let names = users.iter().map(AsRef::as_ref);
            let changes =
                names.filter(|it| partition_of(it, PARTITIONS) == partition).map(|name| {
                    let mut patch = patch.clone();
                    patch.registration.get_or_insert_default().name = name.into();
                    (Digest::of_user(name), patch)
                });
            let reply = self.ask_partition(partition, Request::ChangeUsers(changes.collect()));
            assert!(matches!(reply, Reply::Done), "{reply:?}");
        }
    }

    pub fn try_order(&mut self, name: &str, order: Order) -> Result<(), String> {
        let (tenant, name, at_ms) = ("default".into(), name.into(), self.now().wall_ms);
        let directive = Directive::Campaign(Order { tenant, name, at_ms, ..order }.into());
        self.controls.check(&directive).map(|()| self.direct(directive))
    }

    #[track_caller]
    pub fn order(&mut self, name: &str, order: Order) {
        self.try_order(name, order).unwrap();
    }

    pub fn pause(&mut self, name: &str) {
        self.order(name, Order { is_paused: Some(true), ..Order::default() });
    }

    pub fn resume(&mut self, name: &str) {
        self.order(name, Order { is_paused: Some(false), ..Order::default() });
    }

    pub fn number_of(&self, name: &str) -> u32 {
        self.controls.campaigns().named("default", name).unwrap().number
    }

    /// Takes users with their `params`, and returns how many are new to the list.
    pub fn add(&mut self, name: &str, list: &[(&str, Option<&str>)]) -> Result<u32, String> {
        let (campaign, mut added) = (self.number_of(name), 0);
        for partition in 0..PARTITIONS {
            let own = list.iter().filter(|(user, _)| partition_of(user, PARTITIONS) == partition);
            let recipients = own.map(|&(user, params)| (user.into(), params.map(Into::into)));
            let request = CampaignRequest::Add { campaign, recipients: recipients.collect() };
            match self.ask_partition(partition, Request::Campaign(request)) {
                Reply::Added(count) => added += count,
                Reply::Refused(reason) => return Err(reason),
                other => panic!("{other:?}"),
            }
        }
        Ok(added)
    }

    pub fn add_users(&mut self, name: &str, users: &[impl AsRef<str>]) -> Result<u32, String> {
        self.add(name, &Vec::from_iter(users.iter().map(|user| (user.as_ref(), None))))
    }

    pub fn progress_of_each(&mut self, name: &str) -> Vec<CampaignProgress> {
        let request =
            Request::Campaign(CampaignRequest::Progress { campaign: self.number_of(name) });
        let of_partition = |partition| match self.ask_partition(partition, request.clone()) {
            Reply::Progress(progress) => progress,
            other => panic!("{other:?}"),
        };
        (0..PARTITIONS).map(of_partition).collect()
    }

    /// The size of the audience, and how many remain.
    pub fn progress(&mut self, name: &str) -> (u64, u64) {
        let each = self.progress_of_each(name);
        (each.iter().map(|it| it.size).sum(), each.iter().map(|it| it.remaining).sum())
    }

    /// Asks each partition, from its first row on and for as long as `take` returns another.
    pub fn page_through(
        &mut self,
        request: impl Fn(u32) -> Request,
        mut take: impl FnMut(Reply) -> Option<u32>,
    ) {
        for partition in 0..PARTITIONS {
            let mut next = Some(0);
            while let Some(from) = next {
                next = take(self.ask_partition(partition, request(from)));
            }
        }
    }

    pub fn count(&mut self, filter: &TagFilter) -> usize {
        let request = |from| CampaignRequest::Count { filter: filter.clone(), from };
        let mut sum = 0;
        self.page_through(
            |from| Request::Campaign(request(from)),
            |reply| {
                let Reply::Counted { users, next } = reply else { panic!("{reply:?}") };
                sum += users as usize;
                next
            },
        );
        sum
    }

    /// Sorted.
    pub fn remaining(&mut self, name: &str) -> Vec<String> {
        let (campaign, mut all) = (self.number_of(name), Vec::new());
        self.page_through(
            |from| Request::Campaign(CampaignRequest::Remaining { campaign, from }),
            |reply| {
                let Reply::Names(names, next) = reply else { panic!("{reply:?}") };
                all.extend(names);
                next
            },
        );
        all.sort();
        all
    }

    pub fn stages<const N: usize>(&self, campaign: &str, stages: [Stage; N]) -> [usize; N] {
        stages.map(|stage| self.funnel(Some(campaign)).get(stage) as usize)
    }
}
