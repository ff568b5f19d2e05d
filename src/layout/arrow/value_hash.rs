//! A hash of one item that depends only on its value, whether that has an id, is inline or lies in streams.
//! Digests and round-robin need it to be the same in every attempt of a task.

use rapidhash::v3::{DEFAULT_RAPID_SECRETS, rapidhash_v3_micro_inline};

use super::array::unsigned;
use super::node::{Kind, Node};
use super::row_group::mix;
use super::shared::place;
use super::table::Table;

/// Never zero.
#[inline(always)]
pub(super) fn hash_string(bytes: &[u8]) -> u64 {
    rapidhash_v3_micro_inline::<true, false>(bytes, &DEFAULT_RAPID_SECRETS) | 1
}

impl Table<'_> {
    /// The hash that the writer's interner has for the entry that `id` names.
    #[inline(always)]
    pub(super) fn hash_of_id(&self, field: usize, id: u64) -> u64 {
        let (group, index) = place(id);
        self.entry_sets[field].groups[group].hashes[index]
    }

    /// The hash of item `at`, which is zero only if its own null bit is set. No dictionary in `node` may have ids.
    pub(super) fn hash_value(&self, node: &Node, at: usize) -> u64 {
        const SEED: u64 = DEFAULT_RAPID_SECRETS.seed;
        if self.is_masked(node, at) {
            return 0;
        }
        if let Some(field) = node.shared {
            match (self.id(field, at), &node.kind) {
                (id @ 1.., _) => return self.hash_of_id(field, id),
                (_, Kind::List { .. }) if self.entry(field, at).is_empty() => {}
                _ => return self.shape.shared[field].hash_inline(self.entry(field, at)),
            }
        }
        1 | match node.kind {
            Kind::Null => SEED,
            Kind::Boolean { values } => mix(SEED, self.streams[values][at].into()),
            Kind::Number { values, width, .. } => {
                mix(SEED, unsigned(self.streams[values], width, at))
            }
            Kind::Wide { first, stored, .. } => {
                self.wide(first, stored, at).into_iter().fold(SEED, mix)
            }
            Kind::Text { .. } => hash_string(self.text(node, at)),
            Kind::List { level, .. } => {
                let items =
                    self.range(level, at).map(|item| self.hash_value(&node.children[0], item));
                items.fold(SEED, mix)
            }
            Kind::Union { choices, .. } => {
                let choice = self.choice(node, choices, at);
                mix(mix(SEED, choice as u64), self.hash_value(&node.children[choice], at))
            }
            Kind::Struct | Kind::Dictionary { .. } | Kind::Interned | Kind::Runs { .. } => {
                node.children.iter().map(|child| self.hash_value(child, at)).fold(SEED, mix)
            }
        }
    }
}
