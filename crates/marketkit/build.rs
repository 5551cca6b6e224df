//! Has the linker fold identical functions in a release, of which generic code leaves many.

use std::env::var;

pub fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // It needs LLD, which rustup's toolchains link with on this target unless told otherwise.
    let is = |name: &str, value: &str| var(name).is_ok_and(|own| own == value);
    if is("PROFILE", "release")
        && is("TARGET", "x86_64-unknown-linux-gnu")
        && var("RUSTUP_TOOLCHAIN").is_ok()
        && var("RUSTC_LINKER").is_err()
        && !var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"))
    {
        println!("cargo::rustc-link-arg=-Wl,--icf=all");
    }
}
