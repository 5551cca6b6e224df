#[path = "../marketkit/build.rs"]
mod folding;

fn main() {
    // Without maturin, macOS would look for Python's symbols while linking.
    pyo3_build_config::add_extension_module_link_args();
    folding::main();
}
