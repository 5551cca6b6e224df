use std::env::var;

fn main() {
    // Without maturin, macOS would look for Python's symbols while linking.
    pyo3_build_config::add_extension_module_link_args();
    // Folding identical functions takes a megabyte off the wheel. It needs LLD, which rustup's
    // toolchains link with on this target.
    let is = |name: &str, value: &str| var(name).is_ok_and(|own| own == value);
    if is("PROFILE", "release")
        && is("TARGET", "x86_64-unknown-linux-gnu")
        && var("RUSTUP_TOOLCHAIN").is_ok()
        && var("RUSTC_LINKER").is_err()
    {
        println!("cargo::rustc-link-arg=-Wl,--icf=all");
    }
}
