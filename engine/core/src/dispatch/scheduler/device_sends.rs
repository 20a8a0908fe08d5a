//! Deliveries to single devices that wait for a slot of one channel and lane.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::dispatch::held::Handle;

pub struct DeviceSend {
    pub handle: Handle,
    /// Absent if the message goes to its own channel as it is. Empty if it goes to another.
    pub token: Option<Bytes>,
}

/// Each belongs to a message in memory.
#[derive(Default)]
pub struct DeviceSends {
    own: VecDeque<DeviceSend>,
    /// Of messages that had their turn elsewhere. They alternate with the channel's own messages.
    fanned_out: VecDeque<DeviceSend>,
    /// How many have joined `fanned_out` since the overdue ones were last taken.
    recent: usize,
    is_fanned_outs_turn: bool,
}

impl DeviceSends {
    pub fn len(&self) -> usize {
        self.own.len() + self.fanned_out.len()
    }

    pub fn push(&mut self, send: DeviceSend, is_own: bool) {
        self.recent += usize::from(!is_own);
        if is_own { &mut self.own } else { &mut self.fanned_out }.push_back(send);
    }

    pub fn put_back(&mut self, send: DeviceSend) {
        self.own.push_front(send);
    }

    pub fn next(&mut self, has_ready_message: bool) -> Option<DeviceSend> {
        if self.fanned_out.is_empty() || !self.own.is_empty() {
            return self.own.pop_front();
        }
        self.is_fanned_outs_turn = !self.is_fanned_outs_turn || !has_ready_message;
        self.fanned_out.pop_front_if(|_| self.is_fanned_outs_turn)
    }

    pub fn take_fanned_out(&mut self) -> VecDeque<DeviceSend> {
        std::mem::take(&mut self.fanned_out)
    }

    /// Takes the fanned-out sends that were already waiting at the last call.
    pub fn take_overdue(&mut self) -> VecDeque<DeviceSend> {
        let overdue = self.fanned_out.len().saturating_sub(std::mem::take(&mut self.recent));
        self.fanned_out.drain(..overdue).collect()
    }

    pub fn put_back_overdue(&mut self, sends: Vec<DeviceSend>) {
        sends.into_iter().rev().for_each(|send| self.fanned_out.push_front(send));
    }

    pub fn take_where(&mut self, is_taken: impl Fn(Handle) -> bool, taken: &mut Vec<DeviceSend>) {
        for line in [&mut self.own, &mut self.fanned_out] {
            for send in std::mem::take(line) {
                if is_taken(send.handle) { taken.push(send) } else { line.push_back(send) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_sends_go_first_and_fanned_out_ones_alternate_with_ready_messages() {
        let mut sends = DeviceSends::default();
        for (token, is_own) in [("a", false), ("b", false), ("c", false), ("own", true)] {
            sends.push(DeviceSend { handle: Handle::default(), token: Some(token.into()) }, is_own);
        }
        let mut next =
            |has_ready| sends.next(has_ready).and_then(|it| it.token).unwrap_or_default();
        assert_eq!([true, true, true, true, false].map(&mut next), ["own", "a", "", "b", "c"]);
    }

    #[test]
    fn a_send_is_overdue_from_the_second_look_on_and_keeps_its_place_if_put_back() {
        let mut sends = DeviceSends::default();
        let overdue = [&["a", "b"][..], &["c"], &[]].map(|tokens| {
            for &token in tokens {
                sends.push(
                    DeviceSend { handle: Handle::default(), token: Some(token.into()) },
                    false,
                );
            }
            let taken = sends.take_overdue();
            let tokens = Vec::from_iter(taken.iter().filter_map(|it| it.token.clone())).concat();
            sends.put_back_overdue(taken.into());
            tokens
        });
        assert_eq!(overdue, [&b""[..], b"ab", b"abc"]);
    }
}
