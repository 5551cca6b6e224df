fn main() {
    // The layouts and languages are embedded, and cargo does not see into `include_dir!`.
    println!("cargo::rerun-if-changed=layouts");
    println!("cargo::rerun-if-changed=languages");
}
