//! A claim that is called off if its partition leaves first. Left to run, it would fence the next owner.

use std::pin::pin;
use std::time::Duration;

use futures_channel::oneshot;
use futures_util::future::{Either, select};

/// Keeps two nodes that both think they own a partition from trading it at full speed. It is also
/// the time in which a node that wakes up deposed hears so from its group.
const RECLAIM_PAUSE: Duration = Duration::from_millis(500);

/// The shard's end. Dropping it calls the claim off.
pub struct Interest(#[expect(dead_code, reason = "only its drop counts")] oneshot::Sender<()>);

pub struct Bid {
    pub partition: u32,
    was_fenced: bool,
    called_off: oneshot::Receiver<()>,
}

impl Bid {
    pub fn new(partition: u32, was_fenced: bool) -> (Interest, Bid) {
        let (interest, called_off) = oneshot::channel();
        (Interest(interest), Bid { partition, was_fenced, called_off })
    }

    pub async fn unless_called_off<T>(self, claim: impl Future<Output = T>) -> Option<T> {
        let claim = async {
            if self.was_fenced {
                tokio::time::sleep(RECLAIM_PAUSE).await;
            }
            claim.await
        };
        match select(self.called_off, pin!(claim)).await {
            Either::Left(_) => None,
            Either::Right((claimed, _)) => Some(claimed),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_claim_makes_no_further_step_once_the_interest_is_gone() {
        let (_interest, bid) = Bid::new(0, false);
        assert_eq!(bid.unless_called_off(async { 7 }).now_or_never(), Some(Some(7)));

        let ((interest, bid), (read, reading)) = (Bid::new(0, false), oneshot::channel());
        let mut claim = pin!(bid.unless_called_off(reading));
        assert_eq!(claim.as_mut().now_or_never(), None);
        drop(interest);
        read.send(7).unwrap();
        assert_eq!(claim.now_or_never(), Some(None));
    }
}
