//! For each device's token, the users who may have it, in the order in which they registered it.
//! The store has only hashes of both.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use corelane_core::device::DeviceKey;
use corelane_core::identity::UserKey;
use corelane_runtime::ring::Inbox;
use corelane_storage::{Kv, StoreError, StoreResult, Table, within};
use futures_channel::oneshot;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::task::yield_now;

const VERSION: u8 = 1;
pub const TOKENS_PER_BATCH: usize = 512;
/// Each is a call of its own.
const CONCURRENT_SWAPS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub user: UserKey,
    /// Tells this entry from a later one of the same user.
    nonce: u32,
}

#[derive(Clone, Copy)]
pub enum HolderChange {
    None,
    Add(UserKey),
    Remove(Holder),
}

/// One step of a registration. The answer has each token's list, as it stands after the change.
pub struct HolderInquiry {
    pub tokens: Vec<(DeviceKey, HolderChange)>,
    pub answer: oneshot::Sender<StoreResult<Vec<Vec<Holder>>>>,
}

/// By the key of the token's record. A store finds keys faster in their order.
type Changes = BTreeMap<String, Vec<HolderChange>>;
type Lists = BTreeMap<String, StoreResult<Vec<Holder>>>;

/// Takes all the inquiries that are waiting as one batch, which shares its calls to the store.
pub(super) async fn serve(
    store: &impl Kv,
    mut inbox: Inbox<Box<HolderInquiry>>,
    timeout: Duration,
) {
    while let Some(first) = inbox.next().await {
        let waiting = [first].into_iter().chain(std::iter::from_fn(|| inbox.pop()));
        // One whose caller has given up must not take effect long afterwards.
        let wanted = waiting.map(|(_, inquiry)| *inquiry).filter(|it| !it.answer.is_canceled());
        let (mut batch, mut tokens) = (Vec::new(), 0);
        for inquiry in wanted {
            tokens += batch.push_mut(inquiry).tokens.len();
            if tokens >= TOKENS_PER_BATCH {
                break;
            }
        }
        answer(store, batch, timeout).await;
        // The embedded store never waits, and registrations must not hold up a pause.
        yield_now().await;
    }
}

async fn answer(store: &impl Kv, batch: Vec<HolderInquiry>, timeout: Duration) {
    let mut changes = Changes::new();
    for (token, change) in batch.iter().flat_map(|inquiry| &inquiry.tokens) {
        changes.entry(key_of(token)).or_default().push(*change);
    }
    let lists = within(timeout, write(store, changes)).await;
    for HolderInquiry { tokens, answer } in batch {
        let list =
            |(token, _): &_| lists.as_ref().map_err(StoreError::clone)?[&key_of(token)].clone();
        _ = answer.send(tokens.iter().map(list).collect());
    }
}

fn key_of(token: &DeviceKey) -> String {
    hex::encode(postcard::to_stdvec(token).expect("it has a known length"))
}

/// A record that another node has changed meanwhile is read and changed anew.
async fn write(store: &impl Kv, mut changes: Changes) -> StoreResult<Lists> {
    let mut lists = Lists::new();
    while !changes.is_empty() {
        let (keys, mut new, mut changed) =
            (Vec::from_iter(changes.keys().cloned()), vec![], vec![]);
        for (record, key) in store.get(Table::Tokens, &keys).await?.into_iter().zip(keys) {
            let old = decode(record.as_deref());
            let list = old.clone().map(|list| changes[&key].iter().fold(list, apply));
            match (record, list.as_ref().ok().filter(|&list| Some(list) != old.as_ref().ok())) {
                (None, Some(list)) => new.push((key.clone(), encode(list))),
                (Some(record), Some(list)) => changed.push((key.clone(), record, encode(list))),
                (_, None) => _ = changes.remove(&key),
            }
            lists.insert(key, list);
        }
        let swaps = changed.iter().map(async |(key, old, new)| {
            yield_now().await;
            store.swap(Table::Tokens, key, old, new).await
        });
        let mut are_written: Vec<bool> =
            stream::iter(swaps).buffered(CONCURRENT_SWAPS).try_collect().await?;
        if !new.is_empty() {
            are_written.extend(store.insert(Table::Tokens, &new).await?);
        }
        let keys = changed.iter().map(|it| &it.0).chain(new.iter().map(|it| &it.0));
        keys.zip(are_written).filter(|it| it.1).for_each(|(key, _)| _ = changes.remove(key));
    }
    Ok(lists)
}

fn apply(mut holders: Vec<Holder>, change: &HolderChange) -> Vec<Holder> {
    match *change {
        HolderChange::Add(user) if holders.last().is_none_or(|last| last.user != user) => {
            holders.retain(|holder| holder.user != user);
            holders.push(Holder { user, nonce: rand::random() });
        }
        HolderChange::Remove(old) => holders.retain(|&holder| holder != old),
        HolderChange::Add(_) | HolderChange::None => {}
    }
    holders
}

fn encode(holders: &[Holder]) -> Bytes {
    postcard::to_stdvec(&(VERSION, holders)).expect("it has a known length").into()
}

fn decode(record: Option<&[u8]>) -> StoreResult<Vec<Holder>> {
    match record.map(postcard::from_bytes) {
        None => Ok(Vec::new()),
        Some(Ok((VERSION, holders))) => Ok(holders),
        Some(_) => {
            Err(StoreError::Broken("a token's record is corrupt, or of a newer format".into()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    type Step<'a> = (&'a [&'a str], HolderChange);

    async fn in_one_batch<const N: usize>(
        store: &impl Kv,
        steps: [Step<'_>; N],
    ) -> [StoreResult<Vec<Vec<Holder>>>; N] {
        let mut batch = Vec::new();
        let answers = steps.map(|(tokens, change)| {
            let tokens =
                tokens.iter().map(|token| (DeviceKey::new("apns", token), change)).collect();
            let (answer, answered) = oneshot::channel();
            batch.push(HolderInquiry { tokens, answer });
            answered
        });
        answer(store, batch, Duration::from_mins(1)).await;
        answers.map(|mut answered| answered.try_recv().unwrap().unwrap())
    }

    fn users() -> [UserKey; 2] {
        ["ann", "bob"].map(|user| UserKey::new(user, 4))
    }

    #[tokio::test]
    async fn a_late_removal_spares_a_user_who_has_registered_again() {
        let (_folder, store) = testing::store();
        let apply = async |how| {
            let [lists] = in_one_batch(&store, [(&["token"], how)]).await;
            lists.unwrap().remove(0)
        };
        let [ann, bob] = users().map(HolderChange::Add);
        let first = apply(ann).await[0];
        let second = apply(bob).await[1];
        let again = apply(ann).await[1];
        assert_eq!(apply(HolderChange::Remove(first)).await, [second, again]);
        assert_eq!(apply(HolderChange::Remove(second)).await, [again]);
    }

    #[tokio::test]
    async fn a_batch_keeps_its_order_and_a_corrupt_record_fails_only_those_who_ask_for_it() {
        let ((_folder, store), [ann, bob]) = (testing::store(), users());
        let corrupt = (key_of(&DeviceKey::new("apns", "bad")), Bytes::from_static(&[9]));
        store.insert(Table::Tokens, &[corrupt]).await.unwrap();
        let [by_ann, by_bob] = [ann, bob].map(HolderChange::Add);
        let steps: [Step; 3] = [(&["a", "b"], by_ann), (&["bad"], by_bob), (&["b", "b"], by_bob)];
        let [first, failed, last] = in_one_batch(&store, steps).await;
        assert!(first.is_ok() && failed.is_err() && last.is_ok());
        let [lists] = in_one_batch(&store, [(&["a", "b", "c"], HolderChange::None)]).await;
        let users = |list: Vec<Holder>| Vec::from_iter(list.iter().map(|holder| holder.user));
        assert!(lists.unwrap().into_iter().map(users).eq([vec![ann], vec![ann, bob], vec![]]));
    }
}
