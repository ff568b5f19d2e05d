//! Grows a template from a sample, a node at a time.
//!
//! The strings that have reached the same place in the template are a *group*. To *expand* a group,
//! guess its field (see [`guess`]), and divide its strings into *branches* by the token after that.
//! Each branch's literal grows for as long as its strings agree, and they then form a new group.
//!
//! Branches whose literals end in the same *anchor*, such as a JSON key, share one group. Below, `b`
//! is optional. Both ways to `c` end in the anchor `c":`, so `c` gets one node and not two.
//!
//! ```text
//! {"a":1,"b":2,"c":3}     `{"a":` - number - `,"` -+- `b":` - number - `,"c":` -+- number - `}`
//! {"a":4,"c":5}                                    +- `c":` --------------------+
//! ```

use super::guess::{self, After, Guess};
use super::tokens::{cell_end, ends_key, is_separator, is_word, word_or_mark};
use crate::codec::column::dictionary::MIXER;
use crate::codec::column::strings::template::field::{ValueField, fingerprint};
use crate::codec::column::strings::template::prefix::Prefix;
use crate::codec::column::strings::template::{
    CHUNK, EXIT, Edge, Field, MAX_EDGES, MAX_LITERAL, MAX_NODES, MAX_TEMPLATE_BYTES, Node,
    Template, advanced, slice,
};
use crate::codec::column::{span, span_len, span_start};

/// The fewest strings that get an edge or a node.
const LEAST_SUPPORT: usize = 3;
/// A JSON key's value becomes part of a literal only if at least this many strings agree on it.
const LEAST_FOR_CONSTANT_VALUE: usize = 100;
/// Literals that end in this many equal bytes lead to the same node.
const ANCHOR_BYTES: usize = 12;

/// A template for the strings that `spans` name, if one would save a thirteenth of their bytes.
pub(super) fn learn(data: &[u8], spans: &[u64]) -> Option<Template> {
    let total: usize = spans.iter().map(|&string| span_len(string) as usize).sum();
    let mut learner = Learner {
        data,
        support: LEAST_SUPPORT.max(spans.len() / 200),
        groups: vec![Group { cursors: spans.to_vec(), ..Group::default() }],
        literals: Vec::new(),
        nodes: 0,
        size: 0,
        saved: 0,
    };
    while let Some(group) = learner.next_group() {
        learner.expand(group);
    }
    (13 * learner.saved >= total).then(|| learner.finish())?
}

#[derive(Default)]
struct Group {
    /// Empty once the group has been expanded.
    cursors: Vec<u64>,
    /// A hash of the anchor that leads here.
    anchor: Option<u64>,
    after: After,
    /// The field, and each edge's literal and group.
    node: Option<(Field, Vec<(u64, usize)>)>,
}

struct Learner<'a> {
    data: &'a [u8],
    /// The fewest strings that get an edge or a node, for a sample of this size.
    support: usize,
    groups: Vec<Group>,
    literals: Vec<u8>,
    nodes: usize,
    /// An upper bound on the template's bytes so far.
    size: usize,
    /// About how many bytes of the sample the template saves.
    saved: usize,
}

/// Strings that go on with the same literal, which is a span of the sample.
struct Branch {
    literal: u64,
    cursors: Vec<u64>,
}

impl Learner<'_> {
    /// The group to expand next. It is the one whose strings have furthest to go, since they may yet
    /// join the other groups and add to their evidence. Once the template is half full, it is the one
    /// with the most bytes left in all.
    fn next_group(&self) -> Option<usize> {
        let filling = self.nodes > MAX_NODES / 2 || self.size > MAX_TEMPLATE_BYTES / 2;
        let waiting = self.groups.iter().enumerate();
        let waiting = waiting.filter(|(_, group)| group.cursors.len() >= self.support);
        let left = |group: &Group| {
            let bytes: u64 = group.cursors.iter().map(|&cursor| span_len(cursor)).sum();
            if filling { bytes } else { bytes / group.cursors.len() as u64 }
        };
        let best = waiting.max_by_key(|(_, group)| left(group)).map(|(index, _)| index);
        best.filter(|_| self.nodes < MAX_NODES && self.has_room(64))
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.size + bytes <= MAX_TEMPLATE_BYTES
    }

    /// Copies bytes of the sample into the template, if there is room.
    fn keep(&mut self, bytes: u64) -> Option<u64> {
        let (start, len) = (self.literals.len() as u64, span_len(bytes));
        self.has_room(len as usize + 2).then(|| {
            self.size += len as usize + 2;
            self.literals.extend_from_slice(slice(self.data, bytes));
            span(start, len)
        })
    }

    /// Gives a group its node. Without one, its strings exit the template.
    fn expand(&mut self, index: usize) {
        let (data, mut cursors) = (self.data, std::mem::take(&mut self.groups[index].cursors));
        let guess = guess::field(data, &cursors, self.support, self.groups[index].after);
        self.size += 3;
        let field = match guess {
            Guess::Literals => Field::None,
            Guess::Picture(picture) => {
                let len = picture.pattern().len();
                let [mut values, mut misfits, mut words] = [(); 3].map(|()| vec![0; cursors.len()]);
                picture.read(data, &cursors, &mut values, &mut misfits, &mut words);
                let fitting = cursors.iter().zip(misfits).filter(|each| each.1 == 0);
                cursors = fitting.map(|(&cursor, _)| advanced(cursor, len as u64)).collect();
                self.size += len;
                self.saved += cursors.len() * len / 2;
                Field::Picture(picture)
            }
            Guess::Value { numbers, delimiter, known } => {
                let known: Vec<_> = known.into_iter().map_while(|value| self.keep(value)).collect();
                let field = ValueField::new(numbers, delimiter, &known, &self.literals);
                let left = |cursors: &[u64]| cursors.iter().map(|&at| span_len(at)).sum::<u64>();
                let before = left(&cursors);
                let [mut classes, mut numbers, mut others] =
                    [(); 3].map(|()| vec![0; cursors.len()]);
                let (_, count) = field.read(
                    data,
                    &self.literals,
                    &mut cursors,
                    &mut classes,
                    &mut numbers,
                    &mut others,
                );
                let encoded = before - left(&cursors) - left(&others[..count]);
                if encoded == 0 && left(&cursors) == 0 {
                    // Plain text up to the end is what the rest is for.
                    return;
                }
                self.saved += encoded as usize / 2;
                Field::Value(field)
            }
        };
        let edges = self.edges(index, cursors, matches!(field, Field::None));
        if !edges.is_empty() || !matches!(field, Field::None) {
            self.groups[index].node = Some((field, edges));
            self.nodes += 1;
        }
    }

    /// Makes the edges of group `from`, whose `cursors` have passed its field. Strings that get no
    /// literal share a last edge with an empty one.
    fn edges(&mut self, from: usize, cursors: Vec<u64>, fieldless: bool) -> Vec<(u64, usize)> {
        let (branches, mut leftover) = divide(self.data, cursors, self.support);
        let mut edges = Vec::new();
        for mut branch in branches {
            self.extend(&mut branch);
            let len = span_len(branch.literal);
            // With no field before it, a rare, short literal is better left to the field that the
            // leftover strings will get.
            let pays = !fieldless || edges.is_empty() || branch.cursors.len() as u64 * len >= 24;
            let literal = (pays && edges.len() + 1 < MAX_EDGES).then(|| self.keep(branch.literal));
            let Some(literal) = literal.flatten() else {
                leftover.extend(branch.cursors.iter().map(|at| at - span(len, 0) + len));
                continue;
            };
            self.saved += branch.cursors.len() * len as usize;
            let target = self.target(from, branch);
            edges.push((literal, target));
        }
        // The first edge that matches is taken, so `GET` must come after `GETS`.
        let literals = &self.literals;
        let all: Vec<_> = edges.iter().map(|edge| slice(literals, edge.0)).collect();
        edges.sort_by_cached_key(|edge| {
            all.iter().filter(|other| other.starts_with(slice(literals, edge.0))).count()
        });
        leftover.retain(|&cursor| span_len(cursor) > 0);
        if leftover.len() >= self.support && !(fieldless && edges.is_empty()) && self.has_room(2) {
            self.size += 2;
            edges.push((0, self.groups.len()));
            self.groups.push(Group {
                cursors: leftover,
                after: After::NoLiteral,
                ..Group::default()
            });
        }
        edges
    }

    /// Lengthens a branch's literal by the tokens that nearly all its strings have next.
    /// The few that differ will exit the template, and are dropped.
    fn extend(&self, branch: &mut Branch) {
        let data = self.data;
        while self.anchored_group(branch.literal).is_none() {
            let cursors = &mut branch.cursors;
            if cursors.len() < LEAST_FOR_CONSTANT_VALUE
                && is_before_value(slice(data, branch.literal), slice(data, cursors[0]))
            {
                return;
            }
            // A cell of CSV gets a field of its own.
            if slice(data, branch.literal).last().is_some_and(|&byte| is_separator(byte))
                && cell_end(data, cursors[0]).is_some()
            {
                return;
            }
            let spared = (cursors.len() / 32).min(self.support - 1);
            let agreed = cursors.iter().take(spared.min(2) + 1).find_map(|&model| {
                let token = guess::constant_token(data, model, cursors)?;
                let prefix = Prefix::new(data, token);
                let mut differing = cursors.iter().filter(|&&cursor| !prefix.starts(data, cursor));
                differing.nth(spared).is_none().then_some((token, prefix))
            });
            let Some((token, prefix)) = agreed else { return };
            let len = span_len(branch.literal) + span_len(token);
            if len > MAX_LITERAL as u64 {
                return;
            }
            cursors.retain(|&cursor| prefix.starts(data, cursor));
            cursors.iter_mut().for_each(|cursor| *cursor = advanced(*cursor, span_len(token)));
            branch.literal = span(span_start(token) + span_len(token) - len, len);
        }
    }

    /// The latest group that literals with the same anchor lead to.
    fn anchored_group(&self, literal: u64) -> Option<usize> {
        let anchor = Some(anchor(self.data, literal)?);
        self.groups.iter().rposition(|group| group.anchor == anchor)
    }

    /// The group that a branch of group `from` leads to.
    fn target(&mut self, from: usize, branch: Branch) -> usize {
        let joined = self.anchored_group(branch.literal).filter(|&to| !self.reaches(to, from));
        let Some(to) = joined else {
            let anchor = anchor(self.data, branch.literal);
            let after = After::literal(slice(self.data, branch.literal));
            self.groups.push(Group { cursors: branch.cursors, anchor, after, node: None });
            return self.groups.len() - 1;
        };
        if self.groups[to].node.is_none() {
            self.groups[to].cursors.extend(branch.cursors);
        }
        to
    }

    fn reaches(&self, from: usize, to: usize) -> bool {
        self.reverse_order(from).contains(&to)
    }

    /// `from` and the groups that it leads to, in depth-first postorder: the reverse of a topological order.
    fn reverse_order(&self, from: usize) -> Vec<usize> {
        let (mut order, mut seen) = (Vec::new(), vec![false; self.groups.len()]);
        let mut path = vec![(from, 0)];
        while let Some((group, edge)) = path.pop() {
            seen[group] = true;
            match self.groups[group].node.as_ref().and_then(|node| node.1.iter().rev().nth(edge)) {
                Some(&(_, next)) => {
                    path.push((group, edge + 1));
                    path.extend((!seen[next]).then_some((next, 0)));
                }
                None => order.push(group),
            }
        }
        order
    }

    /// Numbers the nodes so that every edge leads forward.
    fn finish(mut self) -> Option<Template> {
        let mut order = self.reverse_order(0);
        order.retain(|&group| self.groups[group].node.is_some());
        order.reverse();
        let mut numbers = vec![EXIT; self.groups.len()];
        order.iter().enumerate().for_each(|(number, &group)| numbers[group] = number as u8);
        let nodes = order.iter().filter_map(|&group| {
            let (field, edges) = self.groups[group].node.take()?;
            let edges = edges.iter().map(|&(literal, to)| Edge { literal, target: numbers[to] });
            Some(Node { field, edges: edges.collect() })
        });
        let mut nodes: Vec<_> = nodes.collect();
        nodes.shrink_to_fit();
        self.literals.resize(self.literals.len() + CHUNK, 0);
        self.literals.shrink_to_fit();
        (!nodes.is_empty()).then_some(Template { cut: None, nodes, literals: self.literals })
    }
}

/// Divides strings by their next token. Gives the branches of at least `support` strings, largest
/// first, and the strings that are in none.
fn divide(data: &[u8], cursors: Vec<u64>, support: usize) -> (Vec<Branch>, Vec<u64>) {
    let token = |cursor| word_or_mark(data, cursor);
    let mut keyed: Vec<_> = cursors.iter().map(|&at| (fingerprint(data, token(at)), at)).collect();
    keyed.sort_unstable_by_key(|each| each.0);
    let (mut branches, mut others) = (Vec::new(), Vec::new());
    for part in keyed.chunk_by(|left, right| left.0 == right.0) {
        let (literal, part) = (token(part[0].1), part.iter().map(|each| each.1));
        if part.len() < support || span_len(literal) == 0 {
            others.extend(part);
            continue;
        }
        let prefix = Prefix::new(data, literal);
        let agreeing = part.filter(|&cursor| prefix.starts(data, cursor));
        let cursors = agreeing.map(|cursor| advanced(cursor, span_len(literal))).collect();
        branches.push(Branch { literal, cursors });
    }
    branches.sort_by_key(|branch| std::cmp::Reverse(branch.cursors.len()));
    (branches, others)
}

/// Whether `literal` ends in a JSON key, and `next` starts with its value.
fn is_before_value(literal: &[u8], next: &[u8]) -> bool {
    let literal = literal.strip_suffix(b"\"").unwrap_or(literal);
    literal.trim_ascii_end().ends_with(b"\":")
        && next.first().is_some_and(u8::is_ascii_alphanumeric)
}

/// A hash of a literal's anchor: the key that it ends in, such as `user": "` or `id=`, or else its
/// last [`ANCHOR_BYTES`]. A shorter literal with no key has none.
fn anchor(data: &[u8], literal: u64) -> Option<u64> {
    let bytes = slice(data, literal);
    let marks = bytes.iter().rposition(|&byte| is_word(byte)).map_or(0, |at| at + 1);
    let in_key = |byte: u8| is_word(byte) || matches!(byte, b'_' | b'-' | b' ' | b'.');
    let key = bytes[..marks].iter().rposition(|&byte| !in_key(byte)).map_or(0, |at| at + 1);
    let start = match ends_key(&bytes[marks..]) && key < marks {
        true => key,
        false => bytes.len().checked_sub(ANCHOR_BYTES)?,
    };
    let tail = advanced(literal, start as u64);
    Some(
        slice(data, tail).iter().fold(0, |hash: u64, &byte| {
            (hash ^ u64::from(byte)).wrapping_mul(MIXER).rotate_left(23)
        }),
    )
}
