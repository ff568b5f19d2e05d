//! Tells bytes that are already compressed, encrypted or random from all others.

const PIECES: usize = 4;
const PIECE_BYTES: usize = 32;
/// Of 128 random bytes about 101 differ, with a deviation of 4. Text in any script has far fewer.
const LEAST_DISTINCT: usize = 84;

/// Whether a sample of `bytes` has about as many different values as random bytes have.
pub(super) fn is_noise(bytes: &[u8]) -> bool {
    if bytes.len() < 4 * PIECES * PIECE_BYTES {
        return false;
    }
    let (mut seen, stride) = ([0u8; 256], bytes.len() / PIECES);
    for piece in 0..PIECES {
        let sample = &bytes[piece * stride + stride / 2..][..PIECE_BYTES];
        sample.iter().for_each(|&byte| seen[usize::from(byte)] = 1);
    }
    usize::from(seen.iter().sum::<u8>()) >= LEAST_DISTINCT
}
