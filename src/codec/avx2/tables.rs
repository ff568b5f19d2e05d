//! The kernels' shuffles and shifts, computed at compile time.

/// `for index in 0..count`, which constants cannot use.
macro_rules! repeat {
    ($index:ident < $count:expr, $body:block) => {
        let mut $index: usize = 0;
        while $index < $count {
            $body
            $index += 1;
        }
    };
}

pub(super) const MAX_WIDTH: usize = 57;
/// In a byte shuffle, this gives a zero.
const ZERO: u8 = 0x80;

/// Where eight packed values of one width lie. Each pair of them lies within 16 bytes.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// Each value's first bit in its first byte.
    pub shifts: [u64; 8],
    /// For each pair, the shuffle from two words to its bytes, and the one back.
    pub packing: [u8; 64],
    pub unpacking: [u8; 64],
    /// Each pair's first byte.
    pub places: [u8; 4],
}

pub(super) static LAYOUTS: [Layout; MAX_WIDTH + 1] = {
    let empty = Layout { shifts: [0; 8], packing: [ZERO; 64], unpacking: [0; 64], places: [0; 4] };
    let mut layouts = [empty; _];
    repeat!(width < MAX_WIDTH + 1, {
        let layout = &mut layouts[width];
        repeat!(value < 8, {
            let (pair, first) = (value / 2, value * width / 8);
            let place = 2 * pair * width / 8;
            (layout.places[pair], layout.shifts[value]) = (place as u8, (value * width % 8) as u64);
            repeat!(byte < 8, {
                layout.unpacking[8 * value + byte] = (first - place + byte) as u8;
                layout.packing[16 * pair + first - place + byte] = (value % 2 * 8 + byte) as u8;
            });
        });
    });
    layouts
};

/// For a bitmap of four values: permutations of their halves, and a mask of the marked ones.
#[derive(Clone, Copy)]
pub(super) struct Four {
    pub closing: [u32; 8],
    pub opening: [u32; 8],
    pub marked: [u64; 4],
}

pub(super) static FOURS: [Four; 16] = {
    let mut fours = [Four { closing: [0; 8], opening: [0; 8], marked: [0; 4] }; _];
    repeat!(bits < 16, {
        repeat!(half < 8, {
            let (value, four) = (half / 2, &mut fours[bits]);
            let since_first = (bits >> 1 & ((1 << value) - 1)).count_ones();
            four.opening[half] = 2 * since_first + half as u32 % 2;
            if bits >> value & 1 == 1 {
                let before = (bits & ((1 << value) - 1)).count_ones() as usize;
                (four.closing[2 * before + half % 2], four.marked[value]) = (half as u32, !0);
            }
        });
    });
    fours
};

/// For a bitmap of eight bytes: the shuffle that closes up the marked ones, and the one back.
#[derive(Clone, Copy)]
pub(super) struct Eight {
    pub closing: [u8; 8],
    pub opening: [u8; 8],
}

pub(super) static EIGHTS: [Eight; 256] = {
    let mut eights = [Eight { closing: [ZERO; 8], opening: [ZERO; 8] }; _];
    repeat!(bits < 256, {
        repeat!(byte < 8, {
            if bits >> byte & 1 == 1 {
                let before = (bits & ((1 << byte) - 1)).count_ones() as usize;
                (eights[bits].closing[before], eights[bits].opening[byte]) =
                    (byte as u8, before as u8);
            }
        });
    });
    eights
};
