//! Spark's variant of Murmur3 x86_32. No library has its tail, which mixes each byte as a full word.

/// The seed of the first key field. Each field's hash seeds the next.
pub(crate) const SEED: u32 = 42;

#[inline(always)]
pub(super) fn hash_int(value: u32, seed: u32) -> u32 {
    finish(mix(seed, value), 4)
}

#[inline(always)]
pub(super) fn hash_long(value: u64, seed: u32) -> u32 {
    finish(mix(mix(seed, value as u32), (value >> 32) as u32), 8)
}

#[inline]
pub(super) fn hash_bytes(bytes: &[u8], seed: u32) -> u32 {
    let (words, tail) = bytes.as_chunks();
    let hash = words.iter().fold(seed, |hash, word| mix(hash, u32::from_le_bytes(*word)));
    let hash = tail.iter().fold(hash, |hash, byte| mix(hash, *byte as i8 as u32));
    finish(hash, bytes.len() as u32)
}

/// Spark's `pmod`: the non-negative remainder of the signed hash.
#[inline(always)]
pub(crate) fn partition(hash: u32, partitions: u32) -> u32 {
    (hash as i32).rem_euclid(partitions as i32) as u32
}

/// Replaces each of `hashes` by its [`partition`]. Doubles hold these numbers exactly, and divide as vectors.
pub(crate) fn partition_all(hashes: &mut [u32], partitions: u32) {
    /// Adding this rounds a double to an integer, and leaves that in the low bits.
    const ROUND: f64 = (3u64 << 51) as f64;
    if let [hash] = hashes {
        // One division is quicker than checking the floating-point mode.
        return *hash = partition(*hash, partitions);
    }
    let inverse = 1.0 / f64::from(partitions);
    crate::codec::float_mode::in_default_mode(|| {
        crate::codec::simd::vectorized!(for hash in hashes {
            let nearest = (f64::from(*hash as i32) * inverse + ROUND).to_bits() as u32;
            let rest = hash.wrapping_sub(nearest.wrapping_mul(partitions));
            *hash = if (rest as i32) < 0 { rest.wrapping_add(partitions) } else { rest };
        });
    });
}

#[inline(always)]
fn mix(hash: u32, word: u32) -> u32 {
    let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
}

#[inline(always)]
fn finish(mut hash: u32, len: u32) -> u32 {
    hash ^= len;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}

#[test]
fn partitioning_many_agrees_with_partitioning_one() {
    let edges = [0, 1, u32::MAX, 1 << 31, (1 << 31) - 1];
    let hashes: Vec<_> = (0..5000).map(|at| hash_int(at, SEED)).chain(edges).collect();
    for partitions in [1, 2, 3, 7, 200, 65_537, (1 << 26) - 1, 1 << 26] {
        let mut all = hashes.clone();
        partition_all(&mut all, partitions);
        assert!(all.into_iter().eq(hashes.iter().map(|hash| partition(*hash, partitions))));
    }
}
