//! Keeps each user's messages in order: only the first of a key may be on its way.

use std::collections::VecDeque;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use crate::dispatch::held::Handle;
use crate::identity::OrderKey;

/// A key is here while one of its messages awaits its first answer. The value is the line behind it.
#[derive(Default)]
pub struct KeyOrder(HashMap<OrderKey, Option<Box<Line>>>);

/// Few keys have one, so it is boxed to keep the table small.
type Line = VecDeque<Handle>;

static NO_LINE: Line = Line::new();

impl KeyOrder {
    /// Returns whether the message is the first, and so may go on.
    pub fn join(&mut self, key: OrderKey, handle: Handle) -> bool {
        match self.0.entry(key) {
            Entry::Occupied(line) => {
                line.into_mut().get_or_insert_default().push_back(handle);
                false
            }
            Entry::Vacant(free) => {
                free.insert(None);
                true
            }
        }
    }

    /// The first is done. Returns the next.
    pub fn advance(&mut self, key: OrderKey) -> Option<Handle> {
        let Entry::Occupied(mut line) = self.0.entry(key) else { return None };
        let next = line.get_mut().as_mut().and_then(|line| line.pop_front());
        if next.is_none() {
            line.remove();
        }
        next
    }

    #[inline]
    pub fn line(&self, key: OrderKey) -> Option<&Line> {
        self.0.get(&key).map(|line| line.as_deref().unwrap_or(&NO_LINE))
    }

    pub fn remove(&mut self, key: OrderKey) {
        self.0.remove(&key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Lane;
    use crate::dispatch::testing::handles;

    #[test]
    fn only_one_message_of_a_key_goes_on_at_a_time() {
        let [ann, bob] = ["ann", "bob"].map(|user| OrderKey::new("", user, Lane::Bulk, ""));
        let (mut order, [a, b, c, d]) = (KeyOrder::default(), handles());
        let are_first = [(ann, a), (ann, b), (bob, c), (ann, d)].map(|it| order.join(it.0, it.1));
        assert_eq!(are_first, [true, false, true, false]);
        assert_eq!([(); 3].map(|()| order.advance(ann)), [Some(b), Some(d), None]);
        assert!(order.join(ann, a));
    }
}
