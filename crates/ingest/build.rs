fn main() {
    // The layouts are embedded, and cargo does not see into `include_dir!`.
    println!("cargo::rerun-if-changed=layouts");
}
