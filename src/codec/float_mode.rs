//! Runs the codec in the default floating-point mode. A host may have changed its thread's rounding,
//! which would change decoded doubles, or turned on traps, which arbitrary bits would set off.

#![allow(unsafe_code)]

/// Runs `work` with rounding to nearest, no flushing to zero and no traps.
#[inline(always)]
pub(crate) fn in_default_mode<R>(work: impl FnOnce() -> R) -> R {
    in_mode(register::DEFAULT, work)
}

/// Runs `work` in `mode`, and puts the thread's own back, even after a panic.
#[inline(always)]
pub(crate) fn in_mode<R>(mode: register::Bits, work: impl FnOnce() -> R) -> R {
    struct Restore(register::Bits);

    impl Drop for Restore {
        fn drop(&mut self) {
            register::write(self.0);
        }
    }

    /// The call keeps the compiler from moving arithmetic across a change of mode.
    #[inline(never)]
    fn apart<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    let own = register::read();
    let _restore = (own & register::CONTROLS != mode).then(|| {
        register::write(mode);
        Restore(own)
    });
    apart(work)
}

/// MXCSR.
#[cfg(target_arch = "x86_64")]
pub(crate) mod register {
    use std::arch::asm;

    pub type Bits = u32;
    /// The other bits only record exceptions.
    pub const CONTROLS: Bits = 0xffc0;
    pub const DEFAULT: Bits = 0x1f80;
    /// Rounding down, up and towards zero; flushing to zero; every trap.
    #[cfg(test)]
    pub const OTHERS: [Bits; 5] = [0x3f80, 0x5f80, 0x7f80, 0x9fc0, 0];

    #[inline(always)]
    pub fn read() -> Bits {
        let mut bits: Bits = 0;
        // SAFETY: this writes the four bytes of `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits
    }

    pub(super) fn write(bits: Bits) {
        // SAFETY: this reads the four bytes of `bits`. Outside tests, they are the mode that
        // compiled code assumes, or the one that the host called in.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

/// FPCR.
#[cfg(target_arch = "aarch64")]
pub(crate) mod register {
    use std::arch::asm;

    pub type Bits = u64;
    pub const CONTROLS: Bits = !0;
    pub const DEFAULT: Bits = 0;
    /// Rounding up, down and towards zero; flushing to zero.
    #[cfg(test)]
    pub const OTHERS: [Bits; 4] = [1 << 22, 2 << 22, 3 << 22, 1 << 24];

    #[inline(always)]
    pub fn read() -> Bits {
        let bits;
        // SAFETY: any thread may read this register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        bits
    }

    pub(super) fn write(bits: Bits) {
        // SAFETY: outside tests, this is the mode that compiled code assumes, or the one that the
        // host called in.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("cutdeck can set the floating-point mode only on x86-64 and AArch64");
