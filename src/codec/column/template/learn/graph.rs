//! Grows a template from a sample, a node at a time.
//!
//! The strings that have reached a place are a *group*. A group gets a field (see [`guess`]), and is
//! then divided by the token that follows. Each part's literal grows for as long as its strings agree.
//! Parts whose literals end in the same *anchor*, such as a JSON key, become one group again.

use super::guess::{self, Guess};
use crate::codec::column::template::field::{ValueField, fingerprint};
use crate::codec::column::template::{
    CHUNK, EXIT, Edge, Field, MAX_EDGES, MAX_LITERAL, MAX_NODES, MAX_TEMPLATE_BYTES, Node, Prefix,
    Template, advanced, slice,
};
use crate::codec::column::{span, span_len, span_start};

/// The fewest strings that get an edge or a node.
const LEAST_SUPPORT: usize = 3;
/// The fewest strings that must agree on the value of a key for it to become part of a literal.
const LEAST_FOR_CONSTANT_VALUE: usize = 100;
/// Literals that end in this many equal bytes lead to the same node.
const ANCHOR_BYTES: usize = 12;

/// A template for the strings that `spans` name, if one covers enough of their bytes.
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
    /// Whether these strings are what a choice of literals has left over.
    leftover: bool,
    /// The field, and each edge's literal and group.
    node: Option<(Field, Vec<(u64, usize)>)>,
}

struct Learner<'a> {
    data: &'a [u8],
    support: usize,
    groups: Vec<Group>,
    literals: Vec<u8>,
    nodes: usize,
    /// The template's bytes so far, or more.
    size: usize,
    /// About how many bytes of the sample the template spares.
    saved: usize,
}

/// Strings that go on with the same literal, which is a span of the sample.
struct Branch {
    literal: u64,
    cursors: Vec<u64>,
}

impl Learner<'_> {
    /// The group with the longest strings left, since others may yet be joined by those. When the
    /// template is filling up, the one with the most bytes left.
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
        let leftover = self.groups[index].leftover;
        let guess = guess::field(data, &cursors, self.support, leftover);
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

    /// Divides the strings that have passed the field of group `from`.
    fn edges(&mut self, from: usize, cursors: Vec<u64>, fieldless: bool) -> Vec<(u64, usize)> {
        let (branches, mut leftover) = divide(self.data, cursors, self.support);
        let mut edges = Vec::new();
        for mut branch in branches {
            self.extend(&mut branch);
            let len = span_len(branch.literal);
            // A choice among short words would only scatter the strings, which a field keeps together.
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
        // The first edge that matches is taken, so one that starts another must come after it.
        let literals = &self.literals;
        let all: Vec<_> = edges.iter().map(|edge| slice(literals, edge.0)).collect();
        edges.sort_by_cached_key(|edge| {
            all.iter().filter(|other| other.starts_with(slice(literals, edge.0))).count()
        });
        leftover.retain(|&cursor| span_len(cursor) > 0);
        if leftover.len() >= self.support && !(fieldless && edges.is_empty()) && self.has_room(2) {
            self.size += 2;
            edges.push((0, self.groups.len()));
            self.groups.push(Group { cursors: leftover, leftover: true, ..Group::default() });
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
            self.groups.push(Group { cursors: branch.cursors, anchor, ..Group::default() });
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

    /// The groups that `from` leads to, and itself, each after all that it leads to.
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

/// Divides strings by their next token: the parts of at least `support`, largest first, and all others.
fn divide(data: &[u8], cursors: Vec<u64>, support: usize) -> (Vec<Branch>, Vec<u64>) {
    let token = |cursor| guess::word_or_mark(data, cursor);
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

/// A hash of the end of a literal, if that is distinctive: a key with the marks that follow it, or
/// any [`ANCHOR_BYTES`].
fn anchor(data: &[u8], literal: u64) -> Option<u64> {
    let bytes = slice(data, literal);
    let marks = bytes.iter().rposition(|&byte| guess::is_word(byte)).map_or(0, |at| at + 1);
    let in_key = |byte: u8| guess::is_word(byte) || matches!(byte, b'_' | b'-' | b' ' | b'.');
    let key = bytes[..marks].iter().rposition(|&byte| !in_key(byte)).map_or(0, |at| at + 1);
    let start = match guess::ends_key(&bytes[marks..]) && key < marks {
        true => key,
        false => bytes.len().checked_sub(ANCHOR_BYTES)?,
    };
    let tail = advanced(literal, start as u64);
    Some(slice(data, tail).iter().fold(0, |hash: u64, &byte| {
        (hash ^ u64::from(byte))
            .wrapping_mul(crate::codec::column::dictionary::MIXER)
            .rotate_left(23)
    }))
}
