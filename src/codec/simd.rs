//! Run-time choice of vector instructions. Every level gives the same bytes.

#![allow(unsafe_code)]

/// A set of instructions that kernels may use.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) enum Level {
    Portable,
    Avx2,
    Avx512,
}

#[cfg(test)]
thread_local! {
    /// Lets a test hold its thread below what the CPU offers.
    pub(crate) static CEILING: std::cell::Cell<Level> = const { std::cell::Cell::new(Level::Avx512) };
}

/// The best level that this CPU has.
#[inline(always)]
pub(crate) fn level() -> Level {
    static DETECTED: std::sync::LazyLock<Level> = std::sync::LazyLock::new(detect);
    #[cfg(test)]
    if CEILING.get() < *DETECTED {
        return CEILING.get();
    }
    *DETECTED
}

fn detect() -> Level {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        // Lets anyone time and test the code that older CPUs run.
        if std::env::var_os("CUTDECK_NO_AVX2").is_some() {
            return Level::Portable;
        }
        if has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt") {
            // VBMI2 also rules out the early CPUs that slow down for 512-bit work.
            let wide = has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
            let bytes = has!("avx512vbmi") && has!("avx512vbmi2");
            return if wide && bytes { Level::Avx512 } else { Level::Avx2 };
        }
    }
    Level::Portable
}

/// Compiles a block once for each level, and runs the best. Only inlined code gains.
/// The block takes its variables by value, since those behind a reference leave their registers.
macro_rules! vectorized {
    ($work:expr) => {
        $crate::codec::simd::dispatch(
            #[inline(always)]
            move || $work,
        )
    };
}
pub(crate) use vectorized;

#[inline(always)]
pub(crate) fn dispatch<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2")]
        fn avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        match level() {
            // SAFETY: `detect` found every feature that the function enables.
            Level::Avx512 => return unsafe { avx512(work) },
            // SAFETY: as above.
            Level::Avx2 => return unsafe { avx2(work) },
            Level::Portable => {}
        }
    }
    work()
}
