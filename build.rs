//! Gives the shared library its soname, and keeps it mapped after `dlclose`. Chooses the side of `src/sys`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=CUTDECK_PORTABLE");
    println!("cargo::rustc-check-cfg=cfg(cutdeck_portable)");
    let is_linux = std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux");
    if !is_linux || std::env::var_os("CUTDECK_PORTABLE").is_some() {
        println!("cargo::rustc-cfg=cutdeck_portable");
    }
    // The options below are those of Linux's linkers.
    if !is_linux {
        return;
    }
    let major = env!("CARGO_PKG_VERSION_MAJOR");
    // Cargo would pass a `cdylib-link-arg` on to the Python module, which must not have this name.
    println!("cargo::rustc-link-arg=-Wl,-soname,libcutdeck.so.{major}");
    // A thread or a release callback may still need the code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // object_store turns on the C functions of crc-fast, which would join our exports.
    if std::env::var_os("CARGO_FEATURE_S3").is_some() {
        println!("cargo::rustc-cdylib-link-arg=-Wl,--exclude-libs,ALL");
    }
}
